// The job's summary: a small table of the caches, with the stall lines folded away below it.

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

/**
 * @param {'th' | 'td'} tag
 * @param {string[]} cells
 */
function row(tag, cells) {
	return `<tr>${cells.map((cell) => `<${tag}>${plain(cell)}</${tag}>`).join('')}</tr>`;
}

/** @param {Report} report */
function cacheRow(report) {
	const name = report.name ?? report.matched_key ?? report.key ?? '';

	return row('td', [name, report.result, size(report.archive_bytes), `${report.elapsed_s.toFixed(2)}s`]);
}

/** @param {Report[]} reports */
function savings(reports) {
	const saved = reports.reduce((sum, report) => sum + Math.max(report.content_bytes - report.archive_bytes, 0), 0);
	const reused = reports.reduce((sum, report) => sum + report.reused_bytes, 0);

	return `Bytes saved: ${size(saved)} (${size(reused)} reused)`;
}

/**
 * The summary is one block of HTML with no empty line in it, so that none of it is read as Markdown.
 * @param {string} command
 * @param {Report[]} reports
 * @param {string[]} stallLines
 */
export function summarise(command, reports, stallLines) {
	const head = row('th', [`Cache to ${command}`, 'Result', 'Moved', 'Time']);
	const table = ['<table>', head, ...reports.map(cacheRow), '</table>'];
	const stalls = stallLines.map((line) => `<p><samp>${plain(line)}</samp></p>`);
	const details = stalls.length > 0 ? [`<details><summary>${savings(reports)}</summary>`, ...stalls, '</details>'] : [];

	if (reports.length > 0)
		append('GITHUB_STEP_SUMMARY', `\n${[...table, ...details].join('\n')}\n\n`);
}
