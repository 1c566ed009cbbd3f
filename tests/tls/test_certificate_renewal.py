from dataclasses import replace
from datetime import timedelta

import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from tests.build import NOW
from webhook.tls.material import (
    Terms,
    can_serve,
    first_material,
    is_issued_by,
    next_step,
    read_material,
)

TERMS = Terms(("cvk-guard.cvk-guard.svc",), timedelta(days=3650), timedelta(days=365))


def settle(material, now, terms=TERMS):
    """Every state on the way to one in which nothing is due."""
    states = [material]
    while step := next_step(states[-1], terms, now, authority_is_settled=True):
        states.append(step[1])
    return states


def test_over_twenty_five_years_each_step_trusts_the_certificate_before_it():
    material, authorities = first_material(TERMS, [], NOW), set()
    for day in range(0, 25 * 365, 5):
        now = NOW + timedelta(days=day)
        before, *steps = settle(material, now)
        for material in steps:
            trusted = [material.authority.certificate, *material.retiring]
            assert is_issued_by(before.leaf.certificate, trusted)
            assert read_material(material.files()).files() == material.files()
        assert material.leaf.certificate.not_valid_after_utc - now > timedelta(days=100)
        assert len(material.retiring) <= 1
        authorities.add(material.authority.certificate)
    assert len(authorities) == 4


def test_a_new_ca_signs_nothing_until_the_api_server_trusts_it():
    now = NOW + timedelta(days=2500)
    material = settle(first_material(TERMS, [], NOW), now - timedelta(days=100))[-1]
    what, rotated = next_step(material, TERMS, now, authority_is_settled=True)
    assert (what, rotated.leaf) == ("a new CA", material.leaf)
    assert next_step(rotated, TERMS, now, authority_is_settled=False) is None


def test_a_cluster_that_was_off_past_every_expiry_recovers():
    now = NOW + timedelta(days=5000)
    leaf = settle(first_material(TERMS, [], NOW), now)[-1].leaf.certificate
    assert leaf.not_valid_after_utc == now + TERMS.leaf_lifetime


def test_a_secret_restored_into_another_namespace_gets_the_new_name():
    moved = replace(TERMS, hosts=("cvk-guard.other.svc",))
    assert len(settle(first_material(TERMS, [], NOW), NOW, moved)) == 2


@pytest.mark.parametrize("name", ["ca.crt", "ca.key", "tls.crt", "tls.key"])
def test_files_that_do_not_belong_together_are_corrupt(name):
    ours, theirs = (first_material(TERMS, [], NOW).files() for _ in range(2))
    for content in (theirs[name], b"", b"\xff junk"):
        assert read_material({**ours, name: content}) is None


@pytest.mark.parametrize("days", [300, 2600, 5000])
@pytest.mark.parametrize("was_there", [True, False])
def test_what_a_fast_clock_stored_is_replaced(days, was_there):
    ahead = NOW + timedelta(days=days)
    first = first_material(TERMS, [], NOW if was_there else ahead)
    stored = settle(first, ahead)[-1]
    assert not can_serve(stored, NOW)
    repaired = settle(stored, NOW)[-1]
    assert can_serve(repaired, NOW)
    # Replicas that have the first certificate go on serving it until then.
    assert (
        not was_there or first.authority.certificate.public_bytes(Encoding.PEM) in repaired.bundle
    )
