import js from '@eslint/js';
import globals from 'globals';

export default [
  js.configs.recommended,
  { files: ['tools/**'], languageOptions: { globals: globals.node } },
  {
    files: ['app/**'],
    languageOptions: { globals: globals.browser },
    rules: {
      eqeqeq: 'error',
      'max-len': ['error', 120],
      'no-eval': 'error',
      'no-shadow': 'error',
      'no-var': 'error',
      'prefer-const': 'error',
      'no-restricted-properties': [
        'error',
        ...['innerHTML', 'outerHTML', 'insertAdjacentHTML'].map((property) => ({
          property,
          message: 'Names come from traced programs: build nodes with el().',
        })),
      ],
      // tools/bundle.cmake understands only named imports, and exports that are declarations.
      'no-restricted-syntax': [
        'error',
        'ExportDefaultDeclaration',
        'ExportAllDeclaration',
        'ExportSpecifier',
        'ExportNamedDeclaration > VariableDeclaration[kind="let"]',
        'ImportDefaultSpecifier',
        'ImportNamespaceSpecifier',
        'ImportExpression',
      ],
    },
  },
];
