import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { ignores: ["pg-webhooks/**"], languageOptions: { globals: globals.node } },
  { files: ["pg-webhooks/**/*.mjs", "pgrx-tests/browser/*.mjs"], languageOptions: { globals: globals.browser } },
];
