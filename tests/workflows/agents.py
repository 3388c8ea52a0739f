"""Scripts the model server by what each request says, since agents that work side by side arrive in any order."""


def text_of(message):
    content = message["content"]
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def prompt_of(body):
    """The last thing that the workflow, rather than a tool, said."""
    return next(text for each in reversed(body["messages"]) if each["role"] == "user" and (text := text_of(each)))


def does(body, command, says):
    """Run one command, then answer."""
    return {"tool": "Bash", "input": {"command": command}} if text_of(body["messages"][-1]) else {"text": says}


def answer_with(model, reply):
    model.load([lambda body: {**reply(body), "repeat": True}])


def prompts(model, holding):
    """The prompts so far that hold this text, without the requests that only bring back a tool's result."""
    last = (text_of(request["body"]["messages"][-1]) for request in model.requests)
    return [text for text in last if holding in text]
