root: true
extends: eslint:recommended
env: {browser: true, es2020: true}
globals: {TextDecoderStream: readonly}
parserOptions: {ecmaVersion: 2020, sourceType: module}
rules:
  eqeqeq: error
  no-eval: error
  no-implied-eval: error
  no-new-func: error
  no-shadow: error
  no-var: error
  prefer-const: error
  # The content security policy refuses these too, but only once the page runs.
  no-restricted-properties:
    - error
    - {property: innerHTML}
    - {property: outerHTML}
    - {property: insertAdjacentHTML}
    - {object: document, property: write}
  comma-dangle: [error, always-multiline]
  indent: [error, tab]
  max-len: [error, {code: 120, tabWidth: 4}]
  quotes: [error, double]
  semi: error
