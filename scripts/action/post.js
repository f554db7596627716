// The save, as the post step or a step of its own. As with actions/cache, a save that fails does not fail the job.

import { EXIT_USAGE, isAutomatic, isEncrypted, lacksService, maskKeys, runProgram } from './lib/program.js';
import { failStep, input, state, warn } from './lib/runner.js';

const PART_SIZES = { least: 2 ** 20, most: 2 ** 27 };

function options() {
	const chunkSize = parseInt(input('upload-chunk-size'), 10);

	return chunkSize > 0 ? [`--part-size=${Math.min(Math.max(chunkSize, PART_SIZES.least), PART_SIZES.most)}`] : [];
}

async function main() {
	maskKeys();
	if (lacksService()) {
		warn('This runner offers no cache service, so nothing is saved.');
		return;
	}

	// Under --auto nothing is ever noted as exact: the program finds out for itself what the job has added.
	if (state('exact') === 'true') {
		console.log('The key was found, so nothing is saved.');
		return;
	}

	// The input is worked out again for the post step, and the job may have changed the files that it hashes.
	const { status, reports, problem } = await runProgram('save', state('key') || input('key'), options());
	const mistakesMatter = isAutomatic() || input('sign-key') || input('trust') || isEncrypted();

	if (status === EXIT_USAGE && mistakesMatter)
		failStep(problem);
	else if (problem)
		warn(`Failed to save: ${problem}`);
	else if (!isAutomatic() && reports[0]?.result === 'empty')
		warn('The paths to cache do not exist, so nothing is saved.');
}

await main().catch(warn);
