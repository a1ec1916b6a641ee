// The part of the page's state that lives in the address's fragment, so that a link shares it.

const FIELDS = [
  "token",
  "target", // its id, or its job's; the page fills it in as soon as it shows one
  "rank", // of that target's job, to show in its place
  "only", // the one root that is drawn; absent draws all
  "color", // what the graph is coloured by
  "root", // of the selected node, group or tensor
  "node",
  "group",
  "tensor",
  "hit",
  "at", // the selected element, such as "3,17"
  "step", // at which values are shown; absent is the present
  "in", // the root whose run the next two are about
  "event", // within that run; absent is all of it
  "updated", // set for after that run's updates
  "view", // of the tensor
  "hide", // the ids of the pins whose plots are put away, such as "2,5"
  "plot", // the quantities that are chosen for plots, such as "2:rms,5:max:log"
  "health", // "on" or "off"; absent shows that pane while nothing is selected
  "steps", // that it shows, such as "100-250"; absent is all
  "curve", // the kind that it plots
  "layer", // the one series that it plots, and the step that was clicked
  "mark",
  "map", // the kind of its heat map
  "against", // the id of the target that it is compared with, or "ranks"
] as const;

export type Address = Readonly<Partial<Record<(typeof FIELDS)[number], string>>>;
export type When = Pick<Address, "step" | "in" | "event" | "updated">;
export type Selection = When & Pick<Address, "rank" | "root" | "node" | "group" | "tensor" | "hit" | "at">;

export const PRESENT: When = { step: undefined, in: undefined, event: undefined, updated: undefined };

export function parseAddress(fragment: string): Address {
  const given = new URLSearchParams(fragment.replace(/^#/, ""));
  return Object.fromEntries([...given].filter(([name, value]) => value && FIELDS.some((field) => field === name)));
}

/** What was pasted for a token: the token alone, or a whole address that has it. */
export function parsePasted(text: string): Address {
  const fragment = /#(.*&)?token=\S*/.exec(text)?.[0];
  return fragment ? parseAddress(fragment) : { token: text.trim() };
}

export function formatAddress(address: Address): string {
  const encode = (text: string) => encodeURIComponent(text).replaceAll("%2F", "/").replaceAll("%2C", ",");
  return `#${FIELDS.flatMap((field) => (address[field] ? `${field}=${encode(address[field])}` : [])).join("&")}`;
}

/** The moment stays, unless the selection has one. */
export function withSelection(old: Address, selection: Selection): Address {
  const nothing = {
    root: undefined,
    node: undefined,
    group: undefined,
    tensor: undefined,
    hit: undefined,
    at: undefined,
  };
  return { ...old, ...nothing, only: old.only && (selection.root ?? old.only), ...selection };
}

export interface Moment {
  readonly step: bigint;
  readonly event: bigint;
  readonly root?: string;
  readonly updated?: boolean;
}

export function parseMoment({ step, event, in: root, updated }: When): Moment | undefined {
  const count = (text = "") => (/^\d{1,18}$/.test(text) ? BigInt(text) : undefined);
  const at = count(step);
  return at === undefined ? undefined : { step: at, event: count(event) ?? 0n, root, updated: !!updated };
}

/** The element that `at` names, if the shape has it. */
export function parseIndex(at: string | undefined, shape: readonly number[]): number[] | undefined {
  const index = at?.split(",").map(Number);
  const fits = (i: number, axis: number) => Number.isInteger(i) && i >= 0 && i < (shape[axis] ?? 0);
  return index?.length === shape.length && index.every(fits) ? index : undefined;
}
