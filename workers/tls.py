"""TLS from certificate files: what a node shows its callers, and what it accepts of other nodes."""

import ssl
from pathlib import Path

from leaderboard.errors import StartupError


def listening_context(certificate: Path | None, key: Path | None) -> ssl.SSLContext | None:
    if certificate is None:
        if key is not None:
            raise StartupError("--tls-key needs --tls-cert.")
        return None
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    try:
        context.load_cert_chain(certificate, key, password="")  # with none, OpenSSL would ask the terminal
    except OSError as error:
        raise StartupError(
            f"Cannot use the certificate {certificate}: {error}. "
            "--tls-cert and --tls-key must be a matching pair in PEM, and the key must have no passphrase."
        ) from None
    return context


def forwarding_trust(authority: Path | None) -> ssl.SSLContext | bool:
    """The system's authorities, and this one."""
    if authority is None:
        return True
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(authority)
    except OSError as error:
        raise StartupError(f"Cannot trust {authority}: {error}. --tls-ca must hold certificates in PEM.") from None
    return context
