// The shown target's graphs, their latest surveys, and the scene that the open groups make.
import { batch, computed, effect, signal, untracked } from "@preact/signals";
import { Overtaken } from "../connection";
import { messageOf } from "../format";
import { decodeGraphPart } from "../graph/decode";
import { startLayoutWorker } from "../graph/layout_client";
import { Graph } from "../graph/model";
import type { GraphLists } from "../graph/model";
import { buildScene } from "../graph/program";
import { keepOpen } from "../graph/regrow";
import { Placer } from "../graph/scene";
import type { Scene } from "../graph/scene";
import { Survey } from "../graph/survey";
import { Tree } from "../graph/tree";
import type { Item } from "../graph/tree";
import { inBackground } from "./actions";
import { readTime } from "./moment";
import type { ReadTime } from "./moment";
import { keepFresh, nameOf, yieldTurn } from "./query";
import { address, can, link, readable, running, server, target, targetId } from "./session";

/** A scene with what it was made from, since it lags behind while the worker lays it out. */
export interface ShownScene extends Scene {
  readonly trees: readonly Tree[];
  readonly open: ReadonlySet<Item>;
  /** Changes with the target or the choice of roots, and not when graphs grow or are added. */
  readonly choice: string;
}

/** Surveys of another moment stay no longer than this, which spares a quick step its flicker. */
const LINGER_MS = 250;

type Revision = [root: string, revision: number];

const fetched = signal<readonly { target: string; revision: number; tree: Tree }[]>([]);
const rootList = computed(() => JSON.stringify(target.value?.roots ?? []));
const revisions = computed(() =>
  JSON.stringify(target.value?.roots.map((root, i) => [root, Number(target.value?.graphRevisions[i] ?? 0)]) ?? []),
);
const only = computed(() => address.value.only);

export const roots = computed(() => JSON.parse(rootList.value) as string[]);
export const trees = computed(() => {
  const own = fetched.value.filter((entry) => entry.target === targetId.value).map(({ tree }) => tree);
  return roots.value.flatMap((root) => own.find(({ graph }) => graph.root === root) ?? []);
});
export const graphsAreCurrent = computed(() => {
  const own = fetched.value.filter((entry) => entry.target === targetId.value);
  return JSON.stringify(own.map(({ tree, revision }) => [tree.graph.root, revision])) === revisions.value;
});
export const shownTrees = computed(() => {
  const chosen = treeOf(only.value);
  return chosen ? [chosen] : trees.value;
});
export const openGroups = signal<ReadonlySet<Item>>(new Set());
export const surveys = signal<ReadonlyMap<Tree, Survey>>(new Map());
/** A target without the ability is surveyed as it is, and the survey says which step that was. */
const surveyTime = computed((): ReadTime => (can("moments") ? readTime.value : { stop: readTime.value.stop }));
const surveySubject = computed(() => nameOf([targetId.value, readable.value, surveyTime.value]));
export const scene = signal<ShownScene | undefined>(undefined);

export function isOutdated(survey: Survey | undefined): boolean {
  return readable.value && survey?.subject !== surveySubject.value;
}

export function treeOf(root: string | undefined): Tree | undefined {
  return trees.value.find(({ graph }) => graph.root === root);
}

export function setOpen(groups: readonly Item[], open: boolean): void {
  const next = new Set(openGroups.peek());
  for (const group of groups) {
    if (open && group.parent && group.children.length) next.add(group);
    else next.delete(group);
  }
  if (next.size !== openGroups.peek().size) openGroups.value = next;
}

/** Fetches the roots that are new or have grown. Groups that were open stay open. */
async function fetchGraphs(id: string, wanted: readonly Revision[], abort: AbortSignal): Promise<void> {
  const known = fetched.peek().filter((entry) => entry.target === id);
  const fetchOne = async ([root, revision]: Revision) => {
    const same = known.find((entry) => entry.tree.graph.root === root && entry.revision === revision);
    if (same) return same;
    const parts: GraphLists[] = [];
    await server.streamBytes("getGraph", { target: id, root }, (part) => parts.push(decodeGraphPart(part)), abort);
    return { target: id, revision, tree: new Tree(new Graph(root, parts)) };
  };
  try {
    const entries = await Promise.all(wanted.map(fetchOne));
    if (abort.aborted || (entries.length === fetched.peek().length && entries.every((entry) => known.includes(entry))))
      return;
    const open = entries.flatMap(({ tree }) => {
      const old = fetched.peek().find((entry) => entry.tree.graph.root === tree.graph.root)?.tree;
      return old ? keepOpen(openGroups.peek(), old, tree) : [];
    });
    batch(() => {
      openGroups.value = new Set(open);
      surveys.value = new Map([...surveys.peek()].filter(([tree]) => entries.some((entry) => entry.tree === tree)));
      fetched.value = entries;
    });
  } catch (error) {
    if (!abort.aborted && link.peek() === "open") throw error;
  }
}

async function fetchSurveys(id: string, shown: readonly Tree[], abort: AbortSignal): Promise<void> {
  const [time, subject] = [surveyTime.peek(), surveySubject.peek()];
  if (!running.peek()) await yieldTurn();
  for (const tree of shown) {
    let survey = new Survey(subject);
    try {
      const request = { target: id, root: tree.graph.root, ...time };
      await server.streamBytes("survey", request, (part) => survey.add(part), abort);
    } catch (error) {
      if (abort.aborted || error instanceof Overtaken) return;
      survey = new Survey(subject, messageOf(error));
    }
    surveys.value = new Map(surveys.peek()).set(tree, survey);
  }
}

export function startGraphs(): void {
  const placer = new Placer(startLayoutWorker());
  effect(() => {
    const control = new AbortController();
    const [id, wanted] = [targetId.value, JSON.parse(revisions.value) as Revision[]];
    if (link.value === "open") inBackground(fetchGraphs(id, wanted, control.signal));
    return () => control.abort();
  });
  effect(() => {
    const subject = surveySubject.value;
    const forget = () => (surveys.value = new Map([...surveys.peek()].filter(([, each]) => each.subject === subject)));
    const timer = setTimeout(forget, LINGER_MS);
    return () => clearTimeout(timer);
  });
  effect(() => {
    const [id, shown] = [targetId.value, shownTrees.value];
    void surveySubject.value;
    return readable.value ? untracked(() => keepFresh((abort) => fetchSurveys(id, shown, abort))) : undefined;
  });
  effect(() => {
    const [shown, open] = [shownTrees.value, openGroups.value];
    const choice = [targetId.peek(), only.peek()].join();
    let wanted = true;
    inBackground(
      buildScene(placer, shown, open).then(
        (built) => wanted && (scene.value = { ...built, trees: shown, open, choice }),
      ),
    );
    return () => (wanted = false);
  });
}
