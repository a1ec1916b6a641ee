// Answers layout requests in the order that they come.
import { layOut } from "./layout";
import type { LayoutRequest } from "./layout";

onmessage = ({ data }: MessageEvent<LayoutRequest>) => postMessage(layOut(data));
