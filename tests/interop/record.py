"""Records each real agent's task into .tools/recordings/, for `python -m bench recorded`.

python -m tests.interop.record
"""

import json

from bench.recordings import AGENTS, FOLDER
from seamgate.otlp import codec
from seamgate.otlp.batch import Encoding
from tests.interop.agents import IN_THE_ENVIRONMENT, PLANTED, recording


def described(received):
    encoding, body = Encoding(received.headers["content-type"]), received.body
    if encoding is Encoding.PROTOBUF:
        body = codec.encode(codec.decode(received.signal, encoding, body), Encoding.JSON)
    return {"signal": received.signal, "encoding": encoding, "body": body.decode()}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    # Only `exec` knows the one in the environment for a secret.
    secrets = [it for it in PLANTED if it != IN_THE_ENVIRONMENT]
    for name in AGENTS:
        task = {"secrets": secrets, "requests": list(map(described, recording(name)))}
        (FOLDER / f"{name}.json").write_text(json.dumps(task), "utf-8")
