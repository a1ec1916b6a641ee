// Hits in execution order, one row for each cause.
import { useState } from "preact/hooks";
import { formatApart, formatCount, plural } from "../../format";
import type { Hit } from "../../protocol";
import { MAX_SPREAD, foldIncidents, hitsOf, tensorToShow } from "../../state/hits";
import type { Cause, Incident } from "../../state/hits";
import { predatesEdit } from "../../state/moment";
import { selectHit, selectedHit } from "../../state/selection";
import { jobCauses, ranks } from "../../state/session";
import { Path, Select, Troubles, Unsure } from "../controls";

const COUNTS = /^(fault|nan|inf|nonfinite|overflow)$/;
const FRACTIONS = /^(zeros|within)/;
const PAGE = 50;

/** A threshold is shown as it was typed. */
const digitsOf = (threshold: number) => Math.max(4, threshold.toExponential().replace(/e.*|\D/g, "").length);

/** Each test of the watch, with the actual value beside its threshold. */
export function Readings({ hit }: { hit: Hit }) {
  const measured = hit.readings.filter(({ quantity }) => !COUNTS.test(quantity));
  return (
    <p class="summary">
      <Troubles summary={hit.summary} />
      {measured.length < hit.readings.length && <i>of {formatCount(hit.summary?.count ?? 0)}</i>}
      {measured.map(({ quantity, relation, threshold, actual, holds }, i) => {
        const [value, limit] = FRACTIONS.test(quantity)
          ? formatApart(100 * actual, 100 * threshold, 3).map((text) => `${text}%`)
          : formatApart(actual, threshold, digitsOf(threshold));
        return (
          <span key={i} class={holds ? undefined : "muted"}>
            {quantity} <b>{Number.isNaN(actual) ? "none" : value}</b>{" "}
            <i>
              {!holds && "not "}
              {relation} {limit}
            </i>
          </span>
        );
      })}
    </p>
  );
}

const rankOf = (hit: Hit) => ranks.value.find(({ id }) => id === hit.target)?.member?.rank;

function Followers({ title, hits }: { title: string; hits: readonly Hit[] }) {
  const [open, setOpen] = useState(false);
  if (hits.length === 0) return null;
  return (
    <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
      <summary>{title}</summary>
      {open &&
        hits.map((hit) => (
          <button
            key={String(hit.id)}
            class="row"
            title={hit.tensor}
            aria-current={hit.id === selectedHit.value?.id}
            onClick={() => selectHit(hit)}
          >
            <Path class="grow" name={hit.tensor} />
            <i>{hit.position?.op}</i>
          </button>
        ))}
    </details>
  );
}

function CauseRow({ cause }: { cause: Incident }) {
  const { first, latest, spread, echoes } = cause;
  const reached = [...new Set(echoes.map(rankOf))];
  const { step = 0n, root, node = "", op, phase } = first.position ?? {};
  const lastStep = latest.position?.step ?? step;
  const rank = rankOf(first);
  const judged = tensorToShow(first) !== first.tensor;
  const stored = !judged && (first.kind === "parameter" || first.kind === "input");
  return (
    <li class="cause" aria-current={[...hitsOf(cause), ...echoes].some(({ id }) => id === selectedHit.value?.id)}>
      <button title={`${node}\n${first.tensor}\n${first.watch}`} onClick={() => selectHit(first)}>
        <span class="row">
          <Path class="grow strong" name={stored ? first.tensor : node} />
          {first.cause?.unsure && <Unsure />}
          <i>
            step {formatCount(step)}
            {lastStep > step && `–${formatCount(lastStep)}`}
          </i>
        </span>
        <span class="cut muted">
          {op} in {root}
          {phase && `, ${phase}`} · <code>{first.watch}</code>
        </span>
        {(rank !== undefined || judged) && (
          <span class="row muted">
            {rank !== undefined && <span class="badge">rank {rank}</span>}{" "}
            {judged && (
              <>
                reached <Path name={first.tensor} />
              </>
            )}
          </span>
        )}
        <Readings hit={first} />
        {predatesEdit(first) && <span class="badge">before an edit</span>}
      </button>
      <Followers
        title={`spread to ${spread.length === MAX_SPREAD ? "at least " : ""}${plural(spread.length, "more tensor")}`}
        hits={spread}
      />
      <Followers
        title={`reached ${reached.length > 1 ? plural(reached.length, "rank") : `rank ${reached[0]}`}`}
        hits={echoes}
      />
    </li>
  );
}

/** Says what became of the hits that are not listed one by one. */
function Counts() {
  const total = (count: "hits" | "coalescedHits" | "droppedHits") =>
    ranks.value.reduce((sum, rank) => sum + rank[count], 0n);
  const [coalesced, dropped] = [total("coalescedHits"), total("droppedHits")];
  if (!coalesced && !dropped) return null;
  const fates = [coalesced && `${formatCount(coalesced)} coalesced`, dropped && `${formatCount(dropped)} dropped`];
  return (
    <p class="counts muted" title="When hits come faster than they can be kept, repeats are only counted.">
      {plural(total("hits"), "hit")}: {fates.filter(Boolean).join(", ")}
    </p>
  );
}

export function Hits() {
  const [filter, setFilter] = useState("");
  const [limit, setLimit] = useState(PAGE);
  if (jobCauses.value.length === 0 && !ranks.value.some(({ droppedHits }) => droppedHits)) return null;
  const facets = [({ first }: Cause) => `watch ${first.watch}`, ({ first }: Cause) => `root ${first.position?.root}`];
  const choices = facets
    .map((facet) => [...new Set(jobCauses.value.map(facet))])
    .flatMap((found) => (found.length > 1 ? found : []));
  const shown = foldIncidents(jobCauses.value).filter(
    (cause) => !choices.includes(filter) || facets.some((facet) => facet(cause) === filter),
  );
  return (
    <section class="hits" aria-label="Hits">
      <div class="row">
        <h2 class="grow">Hits</h2>
        {choices.length > 0 && (
          <Select
            label="Filter hits"
            options={["", ...choices].map((choice) => [choice, choice || "all"])}
            value={filter}
            onChange={setFilter}
          />
        )}
      </div>
      <Counts />
      <ul>
        {" "}
        {shown.slice(0, limit).map((cause) => (
          <CauseRow key={String(cause.first.id)} cause={cause} />
        ))}
        {shown.length > limit && (
          <li>
            <button class="link" onClick={() => setLimit(limit + PAGE)}>
              {formatCount(shown.length - limit)} later
            </button>
          </li>
        )}
      </ul>
    </section>
  );
}
