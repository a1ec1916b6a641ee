// The page's side of the layout worker.
import type { Layout, LayoutRequest } from "./layout";

export function startLayoutWorker(): (request: LayoutRequest) => Promise<Layout> {
  const worker = new Worker("layout.js");
  const waiting: { resolve(layout: Layout): void; reject(error: Error): void }[] = [];
  worker.onmessage = ({ data }: MessageEvent<Layout>) => waiting.shift()?.resolve(data);
  worker.onerror = ({ message }) => waiting.shift()?.reject(new Error(`the graph could not be laid out: ${message}`));
  return (request) =>
    new Promise((resolve, reject) => {
      waiting.push({ resolve, reject });
      worker.postMessage(request);
    });
}
