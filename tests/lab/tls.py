"""A certificate for the servers on 127.0.0.1."""

import ssl
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec


def self_signed(*hosts):
    key = ec.generate_private_key(ec.SECP256R1())
    name, now = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test")]), datetime.now(UTC)
    builder = x509.CertificateBuilder(
        name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1)
    )
    names = [x509.IPAddress(ip_address("127.0.0.1")), *map(x509.DNSName, hosts)]
    builder = builder.add_extension(x509.SubjectAlternativeName(names), False)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(
        pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    return builder.sign(key, hashes.SHA256()).public_bytes(pem).decode(), private.decode()


def server_context(sk):
    """With the file of the certificate that a client must trust."""
    certificate, key = self_signed()
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    context.load_cert_chain(sk.write("../server.pem", certificate + key))
    return context, sk.write("../authority.pem", certificate).resolve()


class Authority:
    """One certificate for all the stand-ins of the clouds, so that a run can reach several."""

    def __init__(self, folder, *hosts):
        self.file, self.key_file = folder / "certificate.pem", folder / "key.pem"
        for path, text in zip((self.file, self.key_file), self_signed(*hosts), strict=True):
            path.write_text(text)
        self.for_servers = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self.for_servers.load_cert_chain(self.file, self.key_file)
        self.for_clients = ssl.create_default_context(cafile=self.file)
