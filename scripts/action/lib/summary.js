// The job's summary: what each cache moved, what that spared, and the stall lines.

import { append } from './runner.js';

/** @typedef {import('./program.js').Report} Report */

/**
 * Text that neither HTML nor Markdown reads as anything else.
 * @param {string} text
 */
function plain(text) {
	return text.replace(/[&<>"`\r\n]/g, (character) => `&#${character.charCodeAt(0)};`);
}

/** @param {number} bytes */
function size(bytes) {
	const units = ['B', 'KiB', 'MiB', 'GiB', 'TiB'];
	const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), units.length - 1);

	return `${(bytes / 1024 ** power).toFixed(power ? 2 : 0)} ${units[power]}`;
}

/** @param {Report} report */
function row(report) {
	const saved = Math.max(report.content_bytes - report.archive_bytes, 0);
	const sizes = [report.content_bytes, report.archive_bytes, saved, report.reused_bytes].map(size);
	const cells = [report.command, report.matched_key ?? report.key ?? '', report.result, ...sizes];

	return `<tr>${cells.map((cell) => `<td>${plain(cell)}</td>`).join('')}</tr>\n`;
}

/**
 * It is all one block of HTML, inside which Markdown is not read.
 * @param {Report[]} reports
 * @param {string[]} stallLines
 */
export function summarise(reports, stallLines) {
	const titles = ['cachepipe', 'Key', 'Result', 'Content', 'Transferred', 'Bytes saved', 'By reuse'];
	const head = `<tr>${titles.map((title) => `<th>${title}</th>`).join('')}</tr>\n`;
	const stalls = stallLines.map((line) => `<p><samp>${plain(line)}</samp></p>\n`);

	if (reports.length > 0)
		append('GITHUB_STEP_SUMMARY', `\n<table>\n${head}${reports.map(row).join('')}</table>\n${stalls.join('')}\n`);
}
