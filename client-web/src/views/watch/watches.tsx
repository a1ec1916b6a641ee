// The list of watchpoints, with presets and the recommended set.
import { useSignalEffect } from "@preact/signals";
import { useEffect, useState } from "preact/hooks";
import { formatCount, plural } from "../../format";
import type { Preset, SearchResult, Watch } from "../../protocol";
import { readOnlyNotice, addWatch, attempt, inBackground, onlyThisJob, ruleTarget, tell } from "../../state/actions";
import { watchDraft } from "../../state/commands";
import { trees } from "../../state/graphs";
import { startJob } from "../../state/job";
import { countHits } from "../../state/ranks";
import { selectComputed, selectHit } from "../../state/selection";
import {
  answering,
  archived,
  can,
  presets,
  ranks,
  readOnly,
  server,
  steerable,
  targetId,
  watches,
} from "../../state/session";
import { canTravel, travel } from "../../state/moves";
import { IconButton, Menu } from "../controls";
import { useKeys } from "../hooks";
import { WatchEditor } from "./editor";
import { Readings } from "./hits";

/** Watch 0 stands for all of them. */
async function recheck(watchId: bigint): Promise<void> {
  const { hits } = await server.call("recheck", { target: targetId.value, watchId });
  tell(hits.length ? `${plural(hits.length, "hit")} in this run so far.` : "No hit in this run so far.");
  if (hits[0]) selectHit(hits[0]);
}

function FirstHeld({ result: { hit }, onClose }: { result: SearchResult; onClose: () => void }) {
  const position = hit?.position;
  return (
    <li class="first-held" aria-label="First held">
      <div class="row">
        <b class="grow">{position ? `First held at step ${formatCount(position.step)}` : "It has never held."}</b>
        {position && (
          <button class="link" disabled={!canTravel.value} onClick={() => travel({ step: position.step })}>
            Go there
          </button>
        )}
        <IconButton icon="close" label="Dismiss" onClick={onClose} />
      </div>
      {position && (
        <>
          <button class="link" onClick={() => selectComputed(position, hit.tensor)}>
            {hit.tensor} <i>in {position.root}</i>
          </button>
          <Readings hit={hit} />
        </>
      )}
    </li>
  );
}

function WatchRow({ watch }: { watch: Watch }) {
  const { id, text, disabled, matches, warning, fromTarget } = watch;
  const hits = countHits(ranks.value, id);
  const isEditable = !readOnly.value && !fromTarget;
  const [draft, setDraft] = useState<{ text: string }>();
  const update = (change: Partial<Pick<Watch, "text" | "disabled">>) =>
    server.call("updateWatch", { id, text, disabled, ...change });
  const [past, setPast] = useState<{ target: string; text: string; result: SearchResult }>();
  const search = () =>
    startJob("Searching the past", async (target, abort) =>
      setPast({ target, text, result: await server.call("search", { target, watch: text }, abort) }),
    );
  if (draft) {
    return (
      <li>
        <WatchEditor
          label="Edit watchpoint"
          draft={draft}
          save={(next) => update({ text: next })}
          onDone={() => setDraft(undefined)}
        />
      </li>
    );
  }
  return (
    <>
      <li class={disabled ? "point off" : "point"}>
        <input
          type="checkbox"
          aria-label={`Enable ${text}`}
          checked={!disabled}
          disabled={readOnly.value}
          onChange={() => attempt(update({ disabled: !disabled }))}
        />
        <div class="grow" onDblClick={() => isEditable && setDraft({ text })}>
          <code>{text}</code>
          <p class="muted">
            {answering.value && plural(matches, "tensor")}
            {watch.target && <span>{fromTarget ? "the job's own" : "only this job"}</span>}
            {hits > 0 && <span class="badge hit">{plural(hits, "hit")}</span>}
          </p>
          {warning && answering.value && <p class="warning">{warning}</p>}
        </div>
        <div class="actions">
          <IconButton
            icon="again"
            label="Recheck"
            disabled={!steerable.value || disabled}
            onClick={() => attempt(recheck(id))}
          />
          {can("travel") && (
            <IconButton icon="clock" label="When did this first hold?" disabled={!canTravel.value} onClick={search} />
          )}
          <IconButton icon="edit" label="Edit" disabled={!isEditable} onClick={() => setDraft({ text })} />
          <IconButton
            icon="close"
            label="Remove"
            disabled={readOnly.value}
            onClick={() => attempt(server.call("removeWatch", { id }))}
          />
        </div>
      </li>
      {past?.text === text && past.target === targetId.value && (
        <FirstHeld result={past.result} onClose={() => setPast(undefined)} />
      )}
    </>
  );
}

/** Leaves out what would match nothing in the graphs that are known. */
async function findRecommended(all: readonly Preset[], graphsKnown: boolean): Promise<Preset[]> {
  const recommended = all.filter((preset) => preset.recommended);
  const checks = await Promise.all(recommended.map(({ text }) => server.call("checkWatch", { text })));
  return recommended.filter((_, i) => !graphsKnown || checks[i]!.matches > 0);
}

function Recommended() {
  const [all, graphs] = [presets.value, answering.value ? trees.value : undefined];
  const [fitting, setFitting] = useState<readonly Preset[]>([]);
  useEffect(() => inBackground(findRecommended(all, !!graphs?.length).then(setFitting)), [all, graphs]);
  const offered = fitting.filter(({ text }) => !watches.value.some((watch) => watch.text === text));
  if (offered.length === 0) return null;
  return (
    <div class="offer">
      <p>{archived.value ? "Look for these in every step:" : "Stop when something goes wrong:"}</p>
      <ul>
        {offered.map(({ name, title, text }) => (
          <li key={name}>
            {title}
            <code>{text}</code>
          </li>
        ))}
      </ul>
      <button class="primary" onClick={() => offered.forEach(({ text }) => addWatch(text))}>
        Add the recommended set
      </button>
    </div>
  );
}

function WatchList() {
  return (
    <ul>
      {watches.value.map((watch) => (
        <WatchRow key={String(watch.id)} watch={watch} />
      ))}
    </ul>
  );
}

function EditableWatches() {
  const [draft, setDraft] = useState<{ text: string; selected?: number }>();
  useSignalEffect(() => {
    const { condition, clauses } = watchDraft.value ?? {};
    if (condition) setDraft({ text: `${condition} ${clauses}`, selected: condition.length });
  });
  useKeys({ a: () => setDraft({ text: "" }) });
  const all = watches.value;

  return (
    <section aria-label="Watchpoints">
      <div class="row">
        <h2 class="grow">Watchpoints</h2>
        <Menu label="Presets" text="Presets">
          {presets.value.map(({ name, title, text, advice }) => (
            <button key={name} title={advice} onClick={() => setDraft({ text })}>
              {title} <code class="muted">{text}</code>
            </button>
          ))}
        </Menu>
        {all.length > 0 && (
          <Menu label="All watchpoints">
            <button disabled={!steerable.value} onClick={() => attempt(recheck(0n))}>
              Recheck all
            </button>
            <button onClick={() => all.forEach(({ id }) => attempt(server.call("removeWatch", { id })))}>
              Remove all
            </button>
          </Menu>
        )}
      </div>
      <WatchEditor
        label="New watchpoint"
        draft={draft}
        save={(text) => server.call("addWatch", { text, target: ruleTarget.value })}
      />
      {answering.value && (
        <label class="row muted only-here" title="Otherwise new watchpoints and breakpoints apply to all your targets.">
          <input
            type="checkbox"
            checked={onlyThisJob.value}
            onChange={() => (onlyThisJob.value = !onlyThisJob.value)}
          />
          Add to this job only
        </label>
      )}
      <WatchList />
      {all.every(({ fromTarget }) => fromTarget) && <Recommended />}
    </section>
  );
}

export function Watches() {
  if (!readOnly.value) return <EditableWatches />;
  return (
    <section aria-label="Watchpoints">
      <div class="row">
        <h2>Watchpoints</h2>
      </div>
      <WatchList />
      <p class="offer">{readOnlyNotice.value}</p>
    </section>
  );
}
