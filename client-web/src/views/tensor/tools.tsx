// What can be asked of a tensor or done to it, as far as the target is able.
import { useEffect, useRef, useState } from "preact/hooks";
import { formatCount, parseLargeInteger, parseNumber } from "../../format";
import { TravelRequest_Mode as TravelMode } from "../../protocol";
import type { TensorInfo } from "../../protocol";
import { attempt, complain } from "../../state/actions";
import { askWhy } from "../../state/findings";
import { archived, can, canExplain, canLookBack, steerable } from "../../state/session";
import { showStep } from "../../state/moment";
import { canTravel, travel, write } from "../../state/moves";
import type { Source } from "../../tensor/fetch";
import { decodeNpy } from "../../tensor/npy";
import { IconButton } from "../controls";
import { useKeys } from "../hooks";

/** The server's limit on a websocket frame, less room for the rest of the request. */
const MAX_FILE_BYTES = 1_000_000;

/** Without an index it is the worst element that is followed. */
export function askWhyOf({ tensor: { root, name, at, stop } }: Source, index: readonly number[] = []): void {
  if (canExplain.value) askWhy({ tensor: { root, name, at, stop }, index: index.map(BigInt) });
}

function SetForm({ root, name, onDone }: { root: string; name: string; onDone: () => void }) {
  const field = useRef<HTMLInputElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  useEffect(() => field.current!.focus(), []);
  const setNumber = (event: Event) => {
    event.preventDefault();
    const value = parseNumber(field.current!.value);
    if (value === undefined) return complain(`"${field.current!.value}" is not a number such as 0.5, 1e-8 or -inf.`);
    const exact = parseLargeInteger(field.current!.value);
    write(root, name, exact ? { case: "tensor", value: exact } : { case: "number", value });
    onDone();
  };
  const setFile = async (file: File) => {
    picker.current!.value = "";
    if (file.size > MAX_FILE_BYTES)
      return complain(
        `The page sends at most ${formatCount(MAX_FILE_BYTES)} bytes. Use graphstep set for ${file.name}.`,
      );
    write(root, name, { case: "tensor", value: decodeNpy(await file.arrayBuffer()) });
    onDone();
  };
  return (
    <form class="row tools" onSubmit={setNumber} onKeyDown={({ key }) => key === "Escape" && onDone()}>
      <input ref={field} class="grow" aria-label="New value" placeholder="A number for every element" />
      <button class="small">Set</button>
      <button type="button" class="small" onClick={() => picker.current!.click()}>
        From .npy…
      </button>
      <input
        ref={picker}
        type="file"
        accept=".npy"
        hidden
        onChange={({ currentTarget: { files } }) => files?.[0] && attempt(setFile(files[0]))}
      />
      <IconButton icon="close" label="Leave it as it is" onClick={onDone} />
    </form>
  );
}

export function Tools({ source, info }: { source: Source; info: TensorInfo | undefined }) {
  const { root, name, at } = source.tensor;
  const [setting, setSetting] = useState(false);
  const settable = can("write") && steerable.value && !at;
  useKeys({ y: () => askWhyOf(source), s: () => setSetting(settable) });
  if (setting && settable) return <SetForm {...{ root, name }} onDone={() => setSetting(false)} />;
  return (
    <div class="row tools">
      {canExplain.value && (
        <button
          class="small"
          title={`Follow ${can("replay") ? "the worst element" : "it"} back to its origin (y)`}
          onClick={() => askWhyOf(source)}
        >
          Why?
        </button>
      )}
      {can("write") && (
        <button class="small" title="Give it another value (s)" disabled={!settable} onClick={() => setSetting(true)}>
          Set…
        </button>
      )}
      {can("travel") && !archived.value && info?.kind === "parameter" && (
        <button
          class="small"
          title="Go back to the node that made its present value"
          disabled={!canTravel.value}
          onClick={() => travel({ mode: TravelMode.WRITE, root, parameter: name })}
        >
          Last write
        </button>
      )}
      {canLookBack.value && (
        <label
          class={at ? "axis-picker when past" : "axis-picker when"}
          title="Show the page's values as they were at another step"
        >
          <i>at step</i>
          <input
            type="number"
            min={0}
            placeholder="now"
            key={String(at?.step)}
            defaultValue={at && String(at.step)}
            onChange={({ currentTarget: { valueAsNumber: step } }) =>
              showStep(step >= 0 ? BigInt(Math.round(Math.min(step, 1e15))) : undefined)
            }
          />
        </label>
      )}
      {at && <IconButton icon="close" label="Show the present" onClick={() => showStep(undefined)} />}
    </div>
  );
}
