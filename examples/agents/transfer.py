"""A plain script that asks before it acts: `PAUSEDESK_TOKEN=... python transfer.py http://localhost:8501/aap 500`."""

import os
import sys
from uuid import uuid4

from agentapprovalprotocol import Call, Client, Gate

gate = Gate(Client(sys.argv[1], os.environ["PAUSEDESK_TOKEN"]))
arguments = {"account": "A-1", "amount": int(sys.argv[2])}

with gate.guard(Call(key=uuid4().hex, tool="transfer", arguments=arguments)) as verdict:
    print(f"Sent {arguments['amount']}" if verdict else verdict.reason)
