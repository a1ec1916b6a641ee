// Run from the repository's root, so that it covers tests/web too.
import { URL, fileURLToPath } from "node:url";
import js from "@eslint/js";
import hooks from "eslint-plugin-react-hooks";
import ts from "typescript-eslint";

export default ts.config(
  { ignores: ["**/gen/"] },
  js.configs.recommended,
  ts.configs.recommended,
  {
    files: ["client-web/src/**/*.{ts,tsx}"],
    extends: [ts.configs.recommendedTypeChecked, hooks.configs["recommended-latest"]],
    languageOptions: {
      parserOptions: { projectService: true, tsconfigRootDir: fileURLToPath(new URL(".", import.meta.url)) },
    },
    rules: {
      "no-restricted-imports": ["error", { patterns: [{ group: ["**/gen/**"], message: "Import from protocol.ts." }] }],
      // Names come from models, and must never be read as markup.
      "no-restricted-syntax": [
        "error",
        {
          selector: "[name=/^(innerHTML|outerHTML|insertAdjacentHTML|dangerouslySetInnerHTML)$/]",
          message: "Use text.",
        },
      ],
    },
  },
  { files: ["client-web/src/protocol.ts"], rules: { "no-restricted-imports": "off" } },
);
