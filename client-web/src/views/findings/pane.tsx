// The frame around a finding.
import type { ComponentChildren } from "preact";
import { finding } from "../../state/findings";
import { IconButton } from "../controls";

export function Pane({
  title,
  tools,
  children,
}: {
  title: string;
  tools: ComponentChildren;
  children: ComponentChildren;
}) {
  return (
    <section class="finding" aria-label={title}>
      <div class="row">
        <h2 class="grow">{title}</h2>
        {tools}
        <IconButton icon="close" label={`Close ${title}`} onClick={() => (finding.value = undefined)} />
      </div>
      {children}
    </section>
  );
}

export function Check({
  label,
  checked,
  onChange,
}: {
  label: string;
  checked?: boolean;
  onChange: (on: boolean) => void;
}) {
  return (
    <label class="check">
      <input type="checkbox" checked={!!checked} onChange={() => onChange(!checked)} />
      {label}
    </label>
  );
}
