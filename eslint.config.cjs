const js = require("@eslint/js");
const typescript = require("typescript-eslint");

module.exports = [
  { ignores: ["**/.wasmill", "**/target", "eslint.config.cjs"] },
  js.configs.recommended,
  ...typescript.configs.recommended,
  // tsc checks the console's names. The tests' code runs partly in Node and partly in a page.
  { files: ["host/server/console/**", "tests/console/**"], rules: { "no-undef": "off" } },
  { files: ["**/*.cjs"], rules: { "@typescript-eslint/no-require-imports": "off" } },
];
