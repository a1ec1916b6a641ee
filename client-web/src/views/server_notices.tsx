// What the server says of itself, such as that its disk is full. It stays until it is dismissed.
import { useState } from "preact/hooks";
import { formatTime } from "../format";
import { serverNotices } from "../state/session";
import { IconButton } from "./controls";

const DISMISSED = "graphstep-dismissed";

export function ServerNotices() {
  const [dismissed, setDismissed] = useState(() => Number(localStorage.getItem(DISMISSED)));
  const shown = serverNotices.value.filter(({ time }) => time > dismissed);
  if (shown.length === 0) return null;
  const dismiss = () => {
    const latest = Math.max(...shown.map(({ time }) => time));
    setDismissed(latest);
    localStorage.setItem(DISMISSED, String(latest));
  };
  return (
    <div class="remark row server" role="alert" aria-label="Server notices">
      <ul class="grow notes">
        {shown.toReversed().map(({ time, text }, i) => (
          <li key={i}>
            <i>{formatTime(time)}</i> {text}
          </li>
        ))}
      </ul>
      <IconButton icon="close" label="Dismiss the notices" onClick={dismiss} />
    </div>
  );
}
