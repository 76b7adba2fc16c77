"""What to tell someone whose server's certificate is refused."""

import ssl

# OpenSSL's codes for an extension that is missing, which Python lets pass before 3.13.
_STRICT_ONLY = (85, 86, 89, 92)


def certificate_problem(error: ssl.SSLCertVerificationError, ca_variable: str) -> str:
    """The rest of a sentence that starts with the server's name."""
    problem = f"has a certificate that cannot be verified ({error.verify_message})"
    if error.verify_code in _STRICT_ONLY:
        return (
            f"{problem}: Python 3.13 and later check certificates strictly. Issue it again with"
            " that extension; for an authority, give `openssl req -x509` the option"
            " `-addext keyUsage=critical,keyCertSign`"
        )
    return f"{problem}: check the address and {ca_variable}"
