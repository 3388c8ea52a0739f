"""bare_agent.py BACK_END COUNT: that many prompts, each in a new session, through the back end's SDK and no wf."""

import asyncio
import os
import sys

PROMPT = "Go."


async def anthropic(count):
    from anthropic import AsyncAnthropic

    async with AsyncAnthropic() as client:
        for _ in range(count):
            messages = [{"role": "user", "content": PROMPT}]
            async with client.messages.stream(model="claude-sonnet-5-6", max_tokens=1000, messages=messages) as stream:
                await stream.get_final_message()


async def claude(count):
    from claude_agent_sdk import ClaudeAgentOptions, query

    options = ClaudeAgentOptions(system_prompt={"type": "preset", "preset": "claude_code"})
    for _ in range(count):
        async for _ in query(prompt=PROMPT, options=options):
            pass


async def codex(count):
    from openai_codex import ApprovalMode, Codex, Sandbox

    for _ in range(count):
        with Codex() as client:
            client.thread_start(sandbox=Sandbox.full_access, approval_mode=ApprovalMode.deny_all).run(PROMPT)


async def pi(count):
    import acp

    class Listener:
        async def session_update(self, **_):
            pass

    for _ in range(count):
        async with acp.spawn_agent_process(Listener(), "pi-acp", env=os.environ) as (agent, _):
            await agent.initialize(protocol_version=acp.PROTOCOL_VERSION)
            session = await agent.new_session(cwd=os.getcwd(), mcp_servers=[])
            await agent.prompt(session_id=session.session_id, prompt=[{"type": "text", "text": PROMPT}])


back_ends = {each.__name__: each for each in (anthropic, claude, codex, pi)}
asyncio.run(back_ends[sys.argv[1]](int(sys.argv[2])))
