"""A scripted model, behind a streaming chat-completions endpoint."""

import json

from werkzeug import Response


class Model:
    def __init__(self, server, *replies):
        """Each reply is text, or a tool's name and arguments."""
        self.url = f"http://127.0.0.1:{server.port}"
        self.read = ""
        """Everything that the harness has shown it."""
        self._replies = replies
        server.expect_request("/chat/completions").respond_with_handler(self._answer)

    def _answer(self, request):
        asked = request.get_json()
        self.read += json.dumps(asked["messages"])
        step = sum(message["role"] == "assistant" for message in asked["messages"])
        # With no tools, the harness is asking for the session's title.
        reply = self._replies[step] if asked.get("tools") else "A title"
        if isinstance(reply, str):
            delta, reason = {"content": reply}, "stop"
        else:
            function = {"name": reply[0], "arguments": json.dumps(reply[1])}
            call = {"index": 0, "id": f"call{step}", "type": "function", "function": function}
            delta, reason = {"tool_calls": [call]}, "tool_calls"
        choices = {"delta": {"role": "assistant", **delta}}, {"delta": {}, "finish_reason": reason}
        chunks = [json.dumps({"choices": [{"index": 0, **choice}]}) for choice in choices]
        events = "".join(f"data: {chunk}\n\n" for chunk in (*chunks, "[DONE]"))
        return Response(events, content_type="text/event-stream")
