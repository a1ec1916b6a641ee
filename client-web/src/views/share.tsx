// Links to what the page shows that, unlike its own address, give nobody control.
import { useRef, useState } from "preact/hooks";
import type { Token } from "../protocol";
import { attempt, complain } from "../state/actions";
import { formatAddress } from "../state/address";
import { address, isOnlooker, server } from "../state/session";
import { IconButton } from "./controls";
import { Copyable } from "./copyable";

const linkWith = (token: string | undefined) => new URL(formatAddress({ ...address.value, token }), location.href).href;

export function Share() {
  const dialog = useRef<HTMLDialogElement>(null);
  const [isOpen, setOpen] = useState(false);
  const [issued, setIssued] = useState<Token>();
  const issue = async () => {
    const token = await server.call("issueToken", { role: "onlooker" });
    if (token.warning) complain(token.warning);
    setIssued(token);
  };
  const open = () => {
    setOpen(true);
    dialog.current!.showModal();
  };
  const viewing = isOnlooker.value ? address.value.token : issued?.text;
  return (
    <>
      <IconButton icon="share" label="Share a link" onClick={open} />
      <dialog ref={dialog} class="share" aria-label="Share" onClose={() => setOpen(false)}>
        {isOpen && (
          <>
            <div class="row">
              <h2 class="grow">For a teammate who has a token</h2>
              <IconButton icon="close" label="Close" onClick={() => dialog.current!.close()} />
            </div>
            <Copyable label="Link without a token" text={linkWith(undefined)} />
            <h2>For anyone else</h2>
            <p class="muted">It lets them look at every target of this server, and change nothing.</p>
            {viewing ? (
              <Copyable label="View-only link" text={linkWith(viewing)} />
            ) : (
              <button class="primary" onClick={() => attempt(issue())}>
                Make a view-only link
              </button>
            )}
            {issued && (
              <p class="muted">
                To take it back: <code>graphstep token withdraw {issued.id}</code>
              </p>
            )}
          </>
        )}
      </dialog>
    </>
  );
}
