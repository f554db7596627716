// official_client.mjs save|restore KEY PATH [PREFIX...]: GitHub's own client, which prints the key that it restored.

const client = new URL('node_modules/@actions/cache/lib/cache.js', `file://${process.env.NPM_TOOLS}/`);
const { restoreCache, saveCache } = await import(client);
const [command, key, path, ...prefixes] = process.argv.slice(2);

// It reports a failure only by what it returns.
if (command === 'save') {
	process.exit((await saveCache([path], key)) < 0 ? 1 : 0);
} else {
	const matched = await restoreCache([path], key, prefixes);

	console.log(matched);
	process.exit(matched ? 0 : 1);
}
