import { attempt, tell } from "../state/actions";
import { IconButton } from "./controls";

/** A command or a link. Browsers have a clipboard only for https and localhost, so a click also selects it. */
export function Copyable({ text, label }: { text: string; label?: string }) {
  const copy = async () => {
    await navigator.clipboard.writeText(text);
    tell("Copied.");
  };
  return (
    <p class="command">
      <code aria-label={label}>{text}</code>
      {isSecureContext && <IconButton icon="copy" label="Copy" onClick={() => attempt(copy())} />}
    </p>
  );
}
