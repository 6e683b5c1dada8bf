"""A certificate authority whose certificates are files, as a `tls` block names them."""

import ssl

import trustme


class Authority:
    def __init__(self, directory):
        directory.mkdir()
        self.directory = directory
        self.ca = trustme.CA()
        self.file = str(directory / "ca.pem")
        self.ca.cert_pem.write_to_path(self.file)

    def issue(self, *names, **subject):
        """The `cert_file` and `key_file` of a new certificate."""
        issued = self.ca.issue_cert(*names, **subject)
        stem = self.directory / str(len(list(self.directory.iterdir())))
        issued.cert_chain_pems[0].write_to_path(f"{stem}.crt")
        issued.private_key_pem.write_to_path(f"{stem}.key")
        return {"cert_file": f"{stem}.crt", "key_file": f"{stem}.key"}

    def server_context(self, *names, demand_certificate=False):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.ca.issue_cert(*names).configure_cert(context)
        if demand_certificate:
            self.ca.configure_trust(context)
            context.verify_mode = ssl.CERT_REQUIRED
        return context
