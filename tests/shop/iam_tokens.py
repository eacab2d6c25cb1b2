"""Signs each MSK token on standard input anew with botocore, compares, and prints its key's id."""

import base64
import sys
from urllib.parse import parse_qsl, urlsplit

from botocore.auth import SigV4QueryAuth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

region, secret, session = sys.argv[1:]
for token in set(sys.stdin.read().split()):
    url = urlsplit(base64.urlsafe_b64decode(token + "==").decode())
    given = dict(parse_qsl(url.query))
    key_id = given["X-Amz-Credential"].split("/")[0]
    signer = SigV4QueryAuth(Credentials(key_id, secret, session), "kafka-cluster", region, 900)
    request = AWSRequest(
        "GET", f"https://kafka.{region}.amazonaws.com/", params={"Action": "kafka-cluster:Connect"}
    )
    # As `add_auth` does, but at the token's time.
    request.context["timestamp"] = given["X-Amz-Date"]
    signer._modify_request_before_signing(request)
    text = signer.string_to_sign(request, signer.canonical_request(request))
    signer._inject_signature_to_request(request, signer.signature(text, request))
    expected = urlsplit(request.url)
    assert url[:3] == expected[:3], url
    assert given == dict(parse_qsl(expected.query)) | {"User-Agent": "wasmill"}, given
    print(key_id)
