// Search, which with no query is an outline of the scopes.
import { signal } from "@preact/signals";
import { useEffect, useLayoutEffect, useMemo, useRef, useState } from "preact/hooks";
import { formatCount, formatSource, lastSegment, plural } from "../../format";
import { FILTERS, search } from "../../graph/search";
import type { Filter, Found } from "../../graph/search";
import { describeValue } from "../../graph/survey";
import { ancestors } from "../../graph/tree";
import type { Item, Tree } from "../../graph/tree";
import { openGroups, setOpen, surveys, trees } from "../../state/graphs";
import { selectItem, selectNode, selectValue } from "../../state/selection";
import { IconButton, Path, Segments } from "../controls";
import { handleKeys, useKeys } from "../hooks";

const PAGE = 100;
const FILTER_NAMES: Readonly<Partial<Record<Filter, string>>> = { nodes: "all", shared: "shared", source: "source" };

/** Undefined while the list is closed. */
const request = signal<{ query: string; filter: Filter } | undefined>(undefined);

export function showSearch(query: string, filter: Filter = "nodes"): void {
  request.value = { query, filter };
}

function outline(tree: Tree, item: Item, open: ReadonlySet<Item>): Found[] {
  const inner = !item.parent || open.has(item) ? item.children.flatMap((child) => outline(tree, child, open)) : [];
  return [{ tree, kind: "item", item }, ...inner];
}

function describe(found: Found, outlined: boolean): [name: string, detail: string] {
  const { graph } = found.tree;
  switch (found.kind) {
    case "item": {
      const { scope, label, caption, kind, children, size } = found.item;
      return [outlined ? label : scope, children.length ? plural(size, "node") : kind === "op" ? caption : kind];
    }
    case "node":
      return [graph.nodes[found.node]!.name, graph.nodes[found.node]!.op];
    case "value":
      return [graph.values[found.value]!.name, describeValue(graph, surveys.value.get(found.tree), found.value)];
    case "source":
      return [lastSegment(formatSource(found.line)), found.line.text || found.line.function];
  }
}

function choose(found: Found): void {
  if (found.kind === "source") return showSearch(formatSource(found.line));
  request.value = undefined;
  if (found.kind === "item") selectItem(found.tree, found.item, true);
  else if (found.kind === "node") selectNode(found.tree, found.node, true);
  else selectValue(found.tree, found.value, true);
  document.getElementById("graph")?.focus();
}

export function Search() {
  const field = useRef<HTMLInputElement>(null);
  const asked = request.value;
  const { query = "", filter = "nodes" } = asked ?? {};
  const [active, setActive] = useState(0);
  const [limit, setLimit] = useState(PAGE);
  const [all, open] = [trees.value, openGroups.value];
  const outlined = !query.trim() && filter === "nodes";
  const results = useMemo(() => {
    if (!asked) return [];
    return outlined ? all.flatMap((tree) => outline(tree, tree.top, open)) : search(all, asked.query, asked.filter);
  }, [asked, outlined, all, open]);

  useKeys({ "/": () => showSearch("") });
  useLayoutEffect(() => {
    setActive(0);
    setLimit(PAGE);
    if (asked) field.current!.focus();
  }, [asked]);
  useEffect(() => document.getElementById(`found-${active}`)?.scrollIntoView({ block: "nearest" }), [active]);

  const current = results[active];
  const fold = (unfold: boolean) =>
    outlined && current?.kind === "item" ? () => setOpen([current.item], unfold) : undefined;
  const onKeyDown = handleKeys({
    ArrowDown: () => setActive(Math.min(active + 1, results.length - 1)),
    ArrowUp: () => setActive(Math.max(active - 1, 0)),
    ArrowRight: fold(true),
    ArrowLeft: fold(false),
    Enter: () => current && choose(current),
    Escape: () => field.current!.blur(),
  });
  const listed = results.slice(0, outlined ? undefined : Math.max(limit, active + PAGE));
  const onScroll = ({ currentTarget }: Event) => {
    const { scrollTop, clientHeight, scrollHeight } = currentTarget as Element;
    if (scrollTop + 2 * clientHeight > scrollHeight) setLimit(listed.length + PAGE);
  };
  return (
    <div
      class="search grow"
      onFocusOut={({ currentTarget, relatedTarget }) =>
        currentTarget.contains(relatedTarget as Node) || (request.value = undefined)
      }
    >
      <input
        ref={field}
        role="combobox"
        aria-label="Search"
        aria-expanded={!!asked}
        aria-controls="found"
        aria-activedescendant={current && `found-${active}`}
        placeholder="Search name, operator or file:line"
        spellcheck={false}
        value={query}
        onFocus={() => request.value ?? showSearch("")}
        onInput={({ currentTarget }) => showSearch(currentTarget.value, filter)}
        onKeyDown={onKeyDown}
      />
      {asked && (
        <div class="results" onMouseDown={(event) => event.preventDefault()}>
          <Segments
            label="Kind"
            options={FILTERS.map((name) => [name, FILTER_NAMES[name] ?? `${name}s`])}
            value={filter}
            onChange={(next) => showSearch(query, next)}
          />
          <ul id="found" role="listbox" tabIndex={-1} onScroll={onScroll}>
            {listed.map((found, i) => {
              const [name, detail] = describe(found, outlined);
              const item = outlined && found.kind === "item" ? found.item : undefined;
              return (
                <li
                  key={i}
                  id={`found-${i}`}
                  role="option"
                  aria-selected={i === active}
                  style={{ paddingLeft: item && 14 * ancestors(item).length }}
                >
                  {item?.parent && item.children.length ? (
                    <IconButton
                      icon={open.has(item) ? "down" : "right"}
                      label="Open or fold"
                      onClick={() => setOpen([item], !open.has(item))}
                    />
                  ) : (
                    item?.parent && <span class="tool" />
                  )}
                  <span class="row grow" onClick={() => choose(found)}>
                    <Path class="grow" name={name} />
                    <i class="cut">{detail}</i>
                    {all.length > 1 && !outlined && found.kind !== "source" && (
                      <span class="badge">{found.tree.graph.root}</span>
                    )}
                  </span>
                </li>
              );
            })}
          </ul>
          {!outlined && (
            <p class="muted">
              {results.length > listed.length && `The first ${formatCount(listed.length)} of `}
              {results.length ? plural(results.length, "result") : "Nothing matches."}
            </p>
          )}
        </div>
      )}
    </div>
  );
}
