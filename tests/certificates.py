"""Certificates for tests, made by the openssl command."""

import subprocess


def issue(folder, name, hosts=None, issuer=None):
    """Writes NAME.pem and NAME.key, and gives the flags that serve with them. `hosts` is as "DNS:a,IP:b"."""
    command = f"req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={name}"
    command += f" -keyout {name}.key -out {name}.pem -addext keyUsage=digitalSignature,keyCertSign"
    if hosts:
        command += f" -addext subjectAltName={hosts}"
    if issuer:
        command += f" -CA {issuer}.pem -CAkey {issuer}.key"
    openssl(folder, command)
    return "--tls-cert", f"{name}.pem", "--tls-key", f"{name}.key"


def openssl(folder, command):
    subprocess.run(["openssl", *command.split()], cwd=folder, check=True, capture_output=True)
