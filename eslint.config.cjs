const js = require("@eslint/js");
const typescript = require("typescript-eslint");

module.exports = [
  { ignores: ["**/.wasmill", "**/target", "eslint.config.cjs"] },
  js.configs.recommended,
  ...typescript.configs.recommended,
];
