import { useState } from "preact/hooks";
import { plural } from "../../format";
import type { Breakpoint } from "../../protocol";
import { attempt } from "../../state/actions";
import { breakpoints, live, readOnly, server } from "../../state/session";
import { IconButton } from "../controls";

function BreakpointForm({ point, onDone }: { point: Breakpoint; onDone: () => void }) {
  const onSubmit = (event: SubmitEvent) => {
    event.preventDefault();
    const form = new FormData(event.target as HTMLFormElement);
    const field = (name: string) => form.get(name) as string;
    const change = {
      text: field("text"),
      condition: field("condition").trim(),
      ignore: BigInt(Number(field("ignore"))),
    };
    attempt(server.call("updateBreakpoint", { ...point, ...change }).then(onDone));
  };
  return (
    <form class="breakpoint-form" onSubmit={onSubmit} onKeyDown={({ key }) => key === "Escape" && onDone()}>
      <label>
        Before <input name="text" defaultValue={point.text} required />
      </label>
      <label>
        Only if <input name="condition" defaultValue={point.condition} placeholder="step > 100" />
      </label>
      <label>
        Skip first{" "}
        <input name="ignore" type="number" min={0} max={Number.MAX_SAFE_INTEGER} defaultValue={String(point.ignore)} />
      </label>
      <button class="small">Save</button>
    </form>
  );
}

function BreakpointRow({ point }: { point: Breakpoint }) {
  const { id, text, root, condition, ignore, disabled, matches, warning } = point;
  const [editing, setEditing] = useState(false);
  const facts = [
    root,
    condition && `if ${condition}`,
    ignore && `skips ${ignore}`,
    matches > 1 && plural(matches, "node"),
    point.target && "only this job",
  ];
  const toggle = () => attempt(server.call("updateBreakpoint", { ...point, disabled: !disabled }));
  if (editing) {
    return (
      <li>
        <BreakpointForm point={point} onDone={() => setEditing(false)} />
      </li>
    );
  }
  return (
    <li class={disabled ? "point off" : "point"}>
      <input
        type="checkbox"
        aria-label={`Enable ${text}`}
        checked={!disabled}
        disabled={readOnly.value}
        onChange={toggle}
      />
      <div class="grow">
        <code>{text}</code>
        <p class="muted">{facts.filter(Boolean).join(" · ")}</p>
        {warning && live.value && <p class="warning">{warning}</p>}
      </div>
      <div class="actions">
        <IconButton icon="edit" label="Edit" disabled={readOnly.value} onClick={() => setEditing(true)} />
        <IconButton
          icon="close"
          label="Remove"
          disabled={readOnly.value}
          onClick={() => attempt(server.call("removeBreakpoint", { id }))}
        />
      </div>
    </li>
  );
}

export function Breakpoints() {
  if (breakpoints.value.length === 0) return null;
  return (
    <section aria-label="Breakpoints">
      <div class="row">
        <h2>Breakpoints</h2>
      </div>
      <ul>
        {breakpoints.value.map((point) => (
          <BreakpointRow key={String(point.id)} point={point} />
        ))}
      </ul>
    </section>
  );
}
