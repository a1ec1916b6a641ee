// How the selection follows the target's stops, and the page the rank that stopped its job.
import { effect, untracked } from "@preact/signals";
import type { Hit, Position, Stop, Target } from "../protocol";
import { inBackground } from "./actions";
import { PRESENT, withSelection } from "./address";
import { graphsAreCurrent, treeOf } from "./graphs";
import { hitsOf } from "./hits";
import { predatesEdit } from "./moment";
import { findAlarmed } from "./ranks";
import { findHit, selectHit, selectPosition, selected } from "./selection";
import { address, causes, changeAddress, isLive, jobCauses, loaded, ranks, target } from "./session";

const nameStop = (stopped: Target | undefined) => `${stopped?.id} ${stopped?.stop?.number}`;

function hitAt(place: Position | undefined): Hit | undefined {
  const isThere = ({ position: at }: Hit) =>
    at?.step === place?.step &&
    at?.root === place?.root &&
    at?.event === place?.event &&
    at?.updated === place?.updated;
  return causes
    .peek()
    .flatMap(hitsOf)
    .find((hit) => isThere(hit) && !predatesEdit(hit));
}

async function followStop({ hits: [id], reason, position }: Stop): Promise<void> {
  const travelled = reason === "travel";
  const hit = id !== undefined ? await findHit(id) : travelled ? hitAt(position) : undefined;
  // Whoever edits a tensor, or goes to another step, wants to see what becomes of what they were looking at.
  const stays = selected.peek() && (reason === "edit" || (travelled && position?.event === 1n));
  if (hit) selectHit(hit);
  else if (stays) changeAddress({ hit: undefined, ...PRESENT });
  else if (reason !== "start") selectPosition();
}

function followStops(): void {
  // A link's selection outranks the stop that the page finds when it opens.
  let followed = address.peek().root ? undefined : "";
  let before: Target | undefined;
  effect(() => {
    const shown = target.value;
    const [name, stop] = [nameStop(shown), shown?.stop];
    if (!loaded.value) return;
    followed ??= name;
    // Ranks are compared by switching between them, so the selection stays, unless there is a hit to show.
    const switched = shown?.member && shown.id !== before?.id && shown.member.job === before?.member?.job;
    const { root, hit } = address.peek();
    if (switched) followed = hit || (root && !stop?.hits.length) ? name : "";
    before = shown;
    // The node may be one that has just run for the first time.
    if (!stop || name === followed || !graphsAreCurrent.value || !treeOf(stop.position?.root)) return;
    followed = name;
    untracked(() => inBackground(followStop(stop)));
  });
}

function followAlarms(): void {
  let known: readonly string[] | undefined = address.peek().rank ? undefined : [];
  effect(() => {
    if (!loaded.value) return;
    const alarmed = findAlarmed(ranks.value);
    const fresh = alarmed.find((rank) => known && !known.includes(nameStop(rank)));
    const isFirst = !alarmed.some((rank) => known?.includes(nameStop(rank)));
    known = alarmed.map(nameStop);
    if (fresh?.member && isFirst && fresh !== target.peek())
      address.value = withSelection(address.peek(), { rank: String(fresh.member.rank), ...PRESENT });
  });
}

/** A job that is over has no stop to show, so it opens at the hit that tells most. */
function openAtFirstHit(): void {
  let opened: string | undefined;
  effect(() => {
    const id = ranks.value[0]?.id;
    const hits = ranks.value.some(isLive) || id === opened ? [] : jobCauses.value.map(({ first }) => first);
    const hit = hits.find(({ cause }) => cause && !cause.fromOtherRank) ?? hits[0];
    if (!hit) return;
    opened = id;
    if (!address.peek().root) untracked(() => selectHit(hit));
  });
}

export function startFollowing(): void {
  followAlarms();
  followStops();
  openAtFirstHit();
}
