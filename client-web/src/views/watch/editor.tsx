// A field for the watch language, with completion, and with the server's verdict as you type.
import { useEffect, useId, useLayoutEffect, useRef, useState } from "preact/hooks";
import { messageOf, plural } from "../../format";
import type { WatchCheck } from "../../protocol";
import { ruleTarget } from "../../state/actions";
import { trees } from "../../state/graphs";
import { server } from "../../state/session";
import { complete, splitAtBytes } from "../../watch/complete";
import { handleKeys } from "../hooks";

const CHECK_DELAY_MS = 150;

interface Props {
  label: string;
  /** Each new draft replaces the text and takes the focus, with its first `selected` letters selected. */
  draft?: { text: string; selected?: number };
  save: (text: string) => Promise<unknown>;
  onDone?: () => void;
}

function useVerdict(text: string): WatchCheck | undefined {
  const [verdict, setVerdict] = useState<{ text: string; check: WatchCheck }>();
  useEffect(() => {
    const ask = () =>
      server.call("checkWatch", { text, target: ruleTarget.peek() }).then((check) => setVerdict({ text, check }));
    const timer = setTimeout(() => text.trim() && void ask().catch(() => undefined), CHECK_DELAY_MS);
    return () => clearTimeout(timer);
  }, [text]);
  return verdict?.text === text ? verdict.check : undefined;
}

export function WatchEditor({ label, draft, save, onDone }: Props) {
  const field = useRef<HTMLTextAreaElement>(null);
  const saving = useRef(false);
  const list = useId();
  const [text, setText] = useState("");
  /** Undefined while suggestions are put away. */
  const [caret, setCaret] = useState<number>();
  const [active, setActive] = useState(-1);
  const [refusal, setRefusal] = useState("");
  const verdict = useVerdict(text);

  const edit = (next: string, start: number, end = start) => {
    field.current!.value = next;
    field.current!.focus();
    field.current!.setSelectionRange(start, end);
    setText(next);
    setActive(-1);
    setRefusal("");
  };
  useLayoutEffect(() => {
    if (!draft) return;
    edit(draft.text, draft.selected ? 0 : draft.text.length, draft.selected ?? draft.text.length);
    setCaret(draft.text ? undefined : 0);
  }, [draft]);
  useEffect(() => document.getElementById(`${list}-${active}`)?.scrollIntoView({ block: "nearest" }), [list, active]);

  const { start, suggestions } =
    caret === undefined ? { start: 0, suggestions: [] } : complete(text.slice(0, caret), trees.value);
  const accept = (choice: number) => {
    const word = suggestions[choice]!.text;
    const head = text.slice(0, start) + word + (word.endsWith("(") ? "" : " ");
    edit(head + text.slice(caret).trimStart(), head.length);
    setCaret(head.length);
  };
  const finish = () => {
    edit("", 0);
    setCaret(undefined);
    onDone?.();
  };
  const submit = () => {
    setCaret(undefined);
    if (!text.trim() || saving.current) return;
    saving.current = true;
    void save(text.trim())
      .then(finish, (error: unknown) => setRefusal(messageOf(error)))
      .finally(() => (saving.current = false));
  };
  const suggesting = suggestions.length > 0;
  const onKeyDown = handleKeys({
    ArrowDown: () =>
      suggesting ? setActive((active + 1) % suggestions.length) : setCaret(field.current!.selectionStart),
    ArrowUp: suggesting ? () => setActive((active > 0 ? active : suggestions.length) - 1) : undefined,
    Tab: suggesting && (active >= 0 || start < caret!) ? () => accept(Math.max(active, 0)) : undefined,
    Enter: () => (suggesting && active >= 0 ? accept(active) : submit()),
    Escape: () => (suggesting ? setCaret(undefined) : (finish(), field.current?.blur())),
  });

  // A word that is merely unfinished is not called wrong while there are ways to finish it.
  const unfinished = suggesting && splitAtBytes(text, verdict?.errorOffset ?? 0, 0)[0]!.length >= start;
  const error = unfinished ? "" : verdict?.error || refusal;
  const [before, wrong, after] =
    error && verdict?.error ? splitAtBytes(text, verdict.errorOffset, verdict.errorLength) : [text];
  const matches =
    verdict &&
    !verdict.error &&
    !(suggesting && verdict.warning) &&
    (verdict.warning || (trees.value.length > 0 && `Matches ${plural(verdict.matches, "tensor")}.`));
  return (
    <div class="editor">
      <div class="field">
        <div class="mirror" aria-hidden="true">
          {before}
          {wrong !== undefined && <mark>{wrong || " "}</mark>}
          {after}{" "}
        </div>
        <textarea
          ref={field}
          rows={1}
          spellcheck={false}
          placeholder="absmax > 1e4 on encoder/**"
          role="combobox"
          aria-label={label}
          aria-invalid={!!error}
          aria-expanded={suggesting}
          aria-controls={list}
          aria-activedescendant={active < 0 ? undefined : `${list}-${active}`}
          onInput={({ currentTarget: { value, selectionStart } }) => {
            edit(value.replace(/[\r\n]/g, " "), selectionStart);
            setCaret(selectionStart);
          }}
          onClick={({ currentTarget }) => setCaret(currentTarget.selectionStart)}
          onKeyUp={({ key }) => /^(ArrowLeft|ArrowRight|Home|End)$/.test(key) && setCaret(undefined)}
          onBlur={() => setCaret(undefined)}
          onKeyDown={onKeyDown}
        />
      </div>
      {(error || matches) && (
        <p class={error ? "error" : verdict?.warning ? "warning" : "muted"} role="status">
          {error || matches}
        </p>
      )}
      {suggesting && (
        <ul id={list} class="suggestions" role="listbox" tabIndex={-1} onMouseDown={(event) => event.preventDefault()}>
          {suggestions.map(({ text: word, hint }, i) => (
            <li key={word} id={`${list}-${i}`} role="option" aria-selected={i === active} onClick={() => accept(i)}>
              <code class="cut">{word}</code> <i>{hint}</i>
            </li>
          ))}
        </ul>
      )}
    </div>
  );
}
