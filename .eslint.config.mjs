import { createRequire } from 'node:module';

// scripts/setup installs these outside the tree, so that the action has no node_modules.
const require = createRequire(new URL('build/tools/npm/', import.meta.url));

export default [
	require('@eslint/js').configs.recommended,
	{
		languageOptions: { globals: require('globals').nodeBuiltin },
		rules: { 'eqeqeq': 'error', 'no-shadow': 'error', 'no-var': 'error', 'prefer-const': 'error' },
	},
];
