"""What the certificate Secret holds, and its next step in a renewal. No I/O and no clock.

A new authority takes three steps, so that no call fails: it joins the bundle; once the API server
trusts it, it signs a new certificate; once every replica serves that, the old authority goes.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, load_pem_private_key

from webhook.tls.folder import CA_CERT, TLS_CERT, TLS_KEY
from webhook.tls.issue import CLOCK_SKEW, KeyPair, general_name, new_authority, new_leaf

CA_KEY = "ca.key"


@dataclass(frozen=True)
class Terms:
    hosts: tuple[str, ...]
    ca_lifetime: timedelta
    leaf_lifetime: timedelta

    @property
    def settle(self) -> timedelta:
        """How long every API server is given to notice a new bundle."""
        return min(timedelta(seconds=10), self.leaf_lifetime / 15)

    @property
    def overlap(self) -> timedelta:
        """How long a replica that cannot read the Secret may go on with its old certificate."""
        return min(timedelta(hours=1), self.leaf_lifetime / 4)


@dataclass(frozen=True)
class Material:
    authority: KeyPair
    # Authorities that some replica's certificate may still come from.
    retiring: tuple[x509.Certificate, ...]
    leaf: KeyPair

    @property
    def bundle(self) -> bytes:
        authorities = (self.authority.certificate, *self.retiring)
        return b"".join(each.public_bytes(Encoding.PEM) for each in authorities)

    def files(self) -> dict[str, bytes]:
        return {
            CA_CERT: self.bundle,
            CA_KEY: self.authority.key_pem,
            TLS_CERT: self.leaf.certificate_pem,
            TLS_KEY: self.leaf.key_pem,
        }


def read_material(files: Mapping[str, bytes]) -> Material | None:
    """None unless all four files are there and belong together."""
    authorities = certificates_in(files.get(CA_CERT, b""))
    authority = _pair(authorities, files.get(CA_KEY, b""))
    leaf = _pair(certificates_in(files.get(TLS_CERT, b"")), files.get(TLS_KEY, b""))
    if authority is None or leaf is None or not is_issued_by(leaf.certificate, authorities):
        return None
    return Material(authority, tuple(authorities[1:]), leaf)


def first_material(terms: Terms, trusted: Iterable[x509.Certificate], now: datetime) -> Material:
    """`trusted` is what the API server trusts now, which other replicas may still depend on."""
    authority = new_authority(now, terms.ca_lifetime)
    leaf = new_leaf(authority, terms.hosts, now, terms.leaf_lifetime)
    return Material(authority, tuple(dict.fromkeys(trusted)), leaf)


def next_step(
    material: Material, terms: Terms, now: datetime, *, authority_is_settled: bool
) -> tuple[str, Material] | None:
    """What is due, if anything: its name for the log, and the result."""
    authority, leaf = material.authority, material.leaf.certificate
    if authority.certificate.not_valid_before_utc > now:
        # From a clock that is ahead. Nothing that it signed works, so it need not retire.
        renewed = new_authority(now, terms.ca_lifetime)
        if is_issued_by(leaf, material.retiring):
            return "a new CA", replace(material, authority=renewed)
        first = new_leaf(renewed, terms.hosts, now, terms.leaf_lifetime)
        return "a new CA", Material(renewed, material.retiring, first)
    if _is_due(authority.certificate, now):
        retiring = (authority.certificate, *material.retiring)
        return "a new CA", Material(new_authority(now, terms.ca_lifetime), retiring, material.leaf)
    if is_issued_by(leaf, [authority.certificate]):
        is_usable = is_valid(leaf, now) and _names_all(leaf, terms.hosts)
        needs_leaf = _is_due(leaf, now) or not is_usable
        if not needs_leaf and material.retiring and now - _issued_at(leaf) > terms.overlap:
            return "a bundle without the old CA", replace(material, retiring=())
    else:
        # A certificate that is not valid serves no one, so there is nothing to wait for.
        needs_leaf = authority_is_settled or not can_serve(material, now)
    if needs_leaf:
        renewed = new_leaf(authority, terms.hosts, now, terms.leaf_lifetime)
        return "a new serving certificate", replace(material, leaf=renewed)
    return None


def is_valid(certificate: x509.Certificate, now: datetime) -> bool:
    return certificate.not_valid_before_utc <= now <= certificate.not_valid_after_utc


def can_serve(material: Material, now: datetime) -> bool:
    authorities = (material.authority.certificate, *material.retiring)
    leaf = material.leaf.certificate
    return is_valid(leaf, now) and is_issued_by(leaf, (a for a in authorities if is_valid(a, now)))


def certificates_in(pem: bytes) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(pem)
    except ValueError:
        return []


def is_issued_by(certificate: x509.Certificate, authorities: Iterable[x509.Certificate]) -> bool:
    for authority in authorities:
        with suppress(ValueError, TypeError, InvalidSignature):
            certificate.verify_directly_issued_by(authority)
            return True
    return False


def _pair(certificates: list[x509.Certificate], key_pem: bytes) -> KeyPair | None:
    try:
        key = load_pem_private_key(key_pem, password=None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        return None
    if not certificates or not isinstance(key, ec.EllipticCurvePrivateKey):
        return None
    belongs = key.public_key() == certificates[0].public_key()
    return KeyPair(certificates[0], key) if belongs else None


def _issued_at(certificate: x509.Certificate) -> datetime:
    return certificate.not_valid_before_utc + CLOCK_SKEW


def _is_due(certificate: x509.Certificate, now: datetime) -> bool:
    """With a third of its life left."""
    issued = _issued_at(certificate)
    return now >= issued + (certificate.not_valid_after_utc - issued) * 2 / 3


def _names_all(certificate: x509.Certificate, hosts: Iterable[str]) -> bool:
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return False
    return all(general_name(host) in names for host in hosts)
