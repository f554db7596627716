// How a step talks to the runner: inputs, outputs, state and the log.

import { randomUUID } from 'node:crypto';
import { appendFileSync } from 'node:fs';

/** A mistake in the workflow, which trying again would not cure. */
export class UsageError extends Error {}

/** @param {string} name */
export function input(name) {
	return (process.env[`INPUT_${name.toUpperCase()}`] ?? '').trim();
}

/** @param {string} name */
export function inputLines(name) {
	return input(name).split('\n').map((line) => line.trim()).filter(Boolean);
}

/** @param {string} name */
export function inputIsTrue(name) {
	return input(name).toLowerCase() === 'true';
}

/**
 * Adds to one of the files that the runner reads after the step, if it has named one.
 * @param {string} variable
 * @param {string} text
 */
export function append(variable, text) {
	const file = process.env[variable];

	if (file)
		appendFileSync(file, text);
}

/**
 * @param {string} name
 * @param {string} value
 */
function assignment(name, value) {
	if (!/[\r\n]/.test(value))
		return `${name}=${value}\n`;

	const end = randomUUID();

	return `${name}<<${end}\n${value}\n${end}\n`;
}

/**
 * @param {string} name
 * @param {string} value
 */
export function setOutput(name, value) {
	append('GITHUB_OUTPUT', assignment(name, value));
}

/**
 * Sets a variable for the later steps of the job.
 * @param {string} name
 * @param {string} value
 */
export function exportVariable(name, value) {
	append('GITHUB_ENV', assignment(name, value));
}

/**
 * Puts a directory first on the PATH of the later steps.
 * @param {string} directory
 */
export function prependPath(directory) {
	if (/[\r\n]/.test(directory))
		throw new Error('a directory with a line break in its name cannot be added to PATH');
	append('GITHUB_PATH', `${directory}\n`);
}

/**
 * Has the runner hide a text wherever it turns up in the job's log.
 * @param {string} secret
 */
export function mask(secret) {
	command('add-mask', secret);
}

/**
 * Keeps a value for the post step.
 * @param {string} name
 * @param {string} value
 */
export function setState(name, value) {
	append('GITHUB_STATE', assignment(name, value));
}

/** @param {string} name */
export function state(name) {
	return process.env[`STATE_${name}`] ?? '';
}

/**
 * @param {string} name
 * @param {string} text
 */
function command(name, text) {
	console.log(`::${name}::${text.replace(/[%\r\n]/g, encodeURIComponent)}`);
}

/**
 * @param {'warning' | 'error'} level
 * @param {unknown} problem
 */
function annotate(level, problem) {
	command(level, problem instanceof Error ? problem.message : String(problem));
}

/** @param {unknown} problem */
export function warn(problem) {
	annotate('warning', problem);
}

/** @param {unknown} problem */
export function failStep(problem) {
	annotate('error', problem);
	process.exitCode = 1;
}

/**
 * Runs `work` while the runner takes nothing in the log for a workflow command.
 * @template T
 * @param {() => Promise<T>} work
 */
export async function withoutCommands(work) {
	const resume = randomUUID();

	console.log(`::stop-commands::${resume}`);
	try {
		return await work();
	} finally {
		console.log(`::${resume}::`);
	}
}
