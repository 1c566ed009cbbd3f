# Any image with Python 3.11 or later, its venv module, and glibc.
ARG BASE_IMAGE=python:3.13-slim

FROM ${BASE_IMAGE} AS build
RUN python3 -m venv /opt/cvk-guard
COPY . /src
RUN /opt/cvk-guard/bin/pip install --no-cache-dir --constraint /src/constraints.txt /src \
 && /opt/cvk-guard/bin/pip uninstall --yes pip setuptools

FROM ${BASE_IMAGE}
COPY --from=build /opt/cvk-guard /opt/cvk-guard
# pip has compiled everything, and the server writes no file, so the root can be read-only.
# kubernetes-asyncio fails to import when the user has no home and HOME is unset.
ENV PATH=/opt/cvk-guard/bin:$PATH \
    HOME=/nonexistent \
    PYTHONDONTWRITEBYTECODE=1 \
    CVK_GUARD_HOST=*
USER 65532:65532
EXPOSE 8443 8080
ENTRYPOINT ["cvk-guard"]
CMD ["serve"]
