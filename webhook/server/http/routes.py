"""`POST /mutate` and `POST /validate`, as aiohttp routes."""

from aiohttp import web

from webhook.core.model.limits import MAX_REVIEW_BYTES
from webhook.core.model.request import Phase
from webhook.server.http import wire
from webhook.server.http.admission import Admission
from webhook.server.http.call import Call, settled

_ROUTES = {f"/{phase}": phase for phase in Phase}


async def route(admission: Admission, http: web.BaseRequest) -> web.Response:
    if http.path not in _ROUTES:
        reply = admission.bad_request("no-such-route", 404, "Use /mutate or /validate.")
    elif http.method != "POST":
        reply = admission.bad_request("no-such-route", 405, "Use POST.")
    else:
        reply = await settled(admission.answer(await _call_of(http)))
    headers = {"Content-Type": reply.content_type}
    return web.Response(status=reply.status, body=reply.body, headers=headers)


async def _call_of(http: web.BaseRequest) -> Call:
    head = _ROUTES[http.path], http.query.get("timeout", ""), http.headers
    is_too_large = (http.content_length or 0) > MAX_REVIEW_BYTES
    body = bytearray()
    try:
        async for chunk in http.content.iter_any():
            body += chunk
            if len(body) > (wire.UID_WINDOW if is_too_large else MAX_REVIEW_BYTES):
                return Call(*head, bytes(body), "too-large")
    except (ConnectionError, web.RequestPayloadError):
        return Call(*head, b"", "incomplete")
    return Call(*head, bytes(body))
