// Loaded into Pi for one call. It notes what pi-acp does not pass on, and leaves retrying to wf.
import { appendFileSync, statSync } from "node:fs";
import { isContextOverflow, isRetryableAssistantError } from "@earendil-works/pi-ai";

const note = (facts) => appendFileSync(process.env.WF_PI_NOTES, `${JSON.stringify(facts)}\n`);

export default function (pi) {
  let response = {};
  pi.on("before_agent_start", (_, context) => {
    const file = context.sessionManager.getSessionFile();
    note({ file, start: statSync(file, { throwIfNoEntry: false })?.size ?? 0 });
  });
  pi.on("turn_start", () => {
    response = {};
  });
  pi.on("after_provider_response", ({ status, headers }) => {
    response = { status, headers: Object.fromEntries(Object.entries(headers).filter(([name]) => /^retry-/.test(name))) };
  });
  pi.on("agent_end", ({ messages }, context) => {
    const last = messages.findLast((message) => message.role === "assistant");
    if (last?.stopReason !== "error") return;
    // Pi recovers from an overflow by compacting, which is not a retry.
    const retryable = !isContextOverflow(last, context.model?.contextWindow) && isRetryableAssistantError(last);
    note({ failure: { ...response, retryable } });
    if (retryable) context.abort();
  });
}
