"""A run's secret is a private key with a self-signed certificate, and both ends must hold it."""

import ssl
lazy from datetime import datetime

# Only the client needs `cryptography`, so it is not shipped to the cluster.
lazy from cryptography import x509
lazy from cryptography.hazmat.primitives import hashes, serialization
lazy from cryptography.hazmat.primitives.asymmetric import ec


def new_key() -> bytes:
    """The key and its certificate, as PEM."""
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "hiway")])
    # Valid whatever a node's clock says: the key is deleted when the run ends.
    certificate = x509.CertificateBuilder(
        name, name, key.public_key(), 1, datetime(1970, 1, 2), datetime(9999, 1, 1)
    ).sign(key, hashes.SHA256())
    pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    private = key.private_bytes(pem, pkcs8, serialization.NoEncryption())
    return private + certificate.public_bytes(pem)


def context(key_file: str, *, server: bool) -> ssl.SSLContext:
    secured = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    secured.check_hostname = False
    secured.verify_mode = ssl.CERT_REQUIRED
    secured.load_cert_chain(key_file)
    secured.load_verify_locations(key_file)
    if server:
        secured.num_tickets = 0
    return secured
