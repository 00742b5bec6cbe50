"""Agents of other frameworks, behind the protocol's own adapters. Each model makes the calls that it is given.

It prints the amounts that were sent, and what the model was told of each call.
"""

import asyncio
import json
import sys

sent = []


def transfer(account: str, amount: float) -> str:
    """Send money."""
    sent.append(amount)
    return "sent"


def gate(url, token, calls):
    from agentapprovalprotocol import Call, Client, Gate

    told, gate = [], Gate(Client(url, token), timeout="5m")
    # The second time round, each call is one that has been seen.
    for number, arguments in [*enumerate(calls)] * 2:
        call = Call(key=str(number), tool="transfer", arguments=arguments, reasoning="Generated reasoning")
        with gate.guard(call) as verdict:
            told.append(transfer(**arguments) if verdict else verdict.reason)
    return told


def pydantic_ai(url, token, calls):
    from agentapprovalprotocol.pydantic_ai import ApprovalCapability
    from pydantic_ai import Agent
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def model(messages, _):
        if len(messages) == 1:
            made = (ToolCallPart("transfer", arguments, f"call-{at}") for at, arguments in enumerate(calls))
            return ModelResponse([TextPart("Generated reasoning"), *made])
        results = sorted(messages[-1].parts, key=lambda part: part.tool_call_id)
        return ModelResponse([TextPart(json.dumps([str(part.content) for part in results]))])

    agent = Agent(FunctionModel(model), tools=[transfer], capabilities=[ApprovalCapability(url, token)])
    agent.instrument = False
    return json.loads(agent.run_sync("Pay them").output)


def openai_agents(url, token, calls):
    from agentapprovalprotocol.openai_agents import Approvals
    from agents import Agent, Model, ModelResponse, Runner, Usage, function_tool, set_tracing_disabled
    from openai.types.responses import ResponseFunctionToolCall, ResponseOutputMessage, ResponseOutputText

    class Scripted(Model):
        async def get_response(self, system_instructions, input, *_, **__):
            results = sorted((item["call_id"], item["output"]) for item in input if "output" in item)
            made = [
                ResponseFunctionToolCall(
                    type="function_call", name="transfer", call_id=f"call-{at}", arguments=json.dumps(it)
                )
                for at, it in enumerate(calls)
            ]
            text = ResponseOutputText(type="output_text", text=json.dumps([it for _, it in results]), annotations=[])
            said = ResponseOutputMessage(id="m", type="message", role="assistant", status="completed", content=[text])
            return ModelResponse(output=[said] if results else made, usage=Usage(), response_id=None)

        def stream_response(self, *_, **__):
            raise NotImplementedError

    set_tracing_disabled(True)
    agent = Approvals(url, token).protect(Agent(name="Payer", model=Scripted(), tools=[function_tool(transfer)]))
    return json.loads(asyncio.run(Runner.run(agent, "Pay them")).final_output)


if __name__ == "__main__":
    told = globals()[sys.argv[1]](*sys.argv[2:4], json.loads(sys.argv[4]))
    print(json.dumps({"sent": sorted(sent), "told": told}))
