// The network as actions/cache sees it: Node's own certificate authorities, and the runner's proxy variables.

import { X509Certificate } from 'node:crypto';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import { isIP } from 'node:net';
import { buffer } from 'node:stream/consumers';
import tls from 'node:tls';

const SYSTEM_BUNDLES = [
	'/etc/ssl/certs/ca-certificates.crt',
	'/etc/pki/tls/certs/ca-bundle.crt',
	'/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem',
	'/etc/ssl/ca-bundle.pem',
	'/etc/ssl/cert.pem',
];
const LOOPBACK = ['localhost', '127.0.0.1', '::1'];
const MOST_REDIRECTS = 10;

/**
 * The certificates in a PEM file. A file that cannot be read has none.
 * @param {string | undefined} file
 */
function certificatesIn(file) {
	try {
		return readFileSync(file ?? '', 'latin1').match(/-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g) ?? [];
	} catch {
		return [];
	}
}

/**
 * The authorities that actions/cache trusts, and those that cachepipe would trust by itself, as one PEM text.
 * Node carries its own, so there are some even in an image that has none.
 */
export function authorities() {
	const named = process.env.CURL_CA_BUNDLE || process.env.SSL_CERT_FILE;
	const programs = (named ? [named] : SYSTEM_BUNDLES).flatMap(certificatesIn);
	const known = new Map(tls.rootCertificates.map((pem) => [pem.replace(/\s/g, ''), pem]));

	for (const pem of [...certificatesIn(process.env.NODE_EXTRA_CA_CERTS), ...programs]) {
		const text = pem.replace(/\s/g, '');

		try {
			known.set(text, known.get(text) ?? new X509Certificate(pem).toString());
		} catch {
			// OpenSSL would refuse the whole bundle for one damaged certificate, so that one is left out.
		}
	}
	return [...known.values(), ''].join('\n');
}

/** @param {string} name */
function proxyVariable(name) {
	return process.env[name] || process.env[name.toUpperCase()] || '';
}

/** @param {URL} url */
function hostOf(url) {
	return url.hostname.replace(/^\[|\]$/g, '');
}

/** @param {string} protocol `http:` or `https:` */
function proxyOf(protocol) {
	const text = proxyVariable(`${protocol.slice(0, -1)}_proxy`);
	const whole = text.includes('://') ? text : `http://${text}`;

	return text && URL.canParse(whole) ? new URL(whole) : undefined;
}

/** The hosts that are reached directly. libcurl knows no ports in this list, and does not exempt loopback. */
function exemptHosts() {
	const listed = proxyVariable('no_proxy').toLowerCase().split(/[\s,]+/).filter(Boolean);
	const hosts = listed.map((entry) => (isIP(entry) ? entry : entry.replace(/:\d+$/, '').replace(/^\*?\.|[[\]]/g, '')));

	// Only a proxy on this machine can reach this machine's loopback.
	const isRemote = ['http:', 'https:'].map(proxyOf).some((proxy) => proxy && !LOOPBACK.includes(hostOf(proxy)));

	return hosts.includes('*') ? ['*'] : [...hosts, ...(isRemote ? LOOPBACK : [])];
}

/** The variables that make libcurl choose proxies as actions/cache does. libcurl itself ignores HTTP_PROXY. */
export function proxySettings() {
	return { http_proxy: proxyVariable('http_proxy'), https_proxy: proxyVariable('https_proxy'), no_proxy: exemptHosts().join(',') };
}

/** @param {URL} url */
function proxyFor(url) {
	const host = hostOf(url);
	const isExempt = exemptHosts().some((entry) => entry === '*' || host === entry || host.endsWith(`.${entry}`));

	return isExempt ? undefined : proxyOf(url.protocol);
}

/**
 * Starts a request to the proxy itself.
 * @param {URL} proxy
 * @param {https.RequestOptions & { headers: Record<string, string> }} options
 */
function askProxy(proxy, options) {
	const login = Buffer.from(`${decodeURIComponent(proxy.username)}:${decodeURIComponent(proxy.password)}`);
	const headers = { ...options.headers, ...(proxy.username && { 'proxy-authorization': `Basic ${login.toString('base64')}` }) };
	const host = hostOf(proxy);

	return (proxy.protocol === 'https:' ? https : http)
		.request({ ...options, headers, host, port: proxy.port, servername: isIP(host) ? '' : host, agent: false })
		.end();
}

/**
 * Opens a TLS connection to the host of `url` through the proxy.
 * @param {URL} proxy
 * @param {URL} url
 * @param {{ ca: string, signal: AbortSignal }} options
 */
async function tunnel(proxy, url, options) {
	const target = `${url.hostname}:${url.port || 443}`;
	const request = askProxy(proxy, { ...options, method: 'CONNECT', path: target, headers: { host: target } });
	const [reply, socket] = await once(request, 'connect');
	const host = hostOf(url);

	if (reply.statusCode !== 200) {
		socket.destroy();
		throw new Error(`the proxy answered with HTTP ${reply.statusCode}`);
	}
	return tls.connect({ socket, host, servername: isIP(host) ? '' : host, ca: options.ca });
}

/**
 * @param {URL} url
 * @param {{ ca: string, signal: AbortSignal }} options
 */
async function startGet(url, options) {
	const proxy = proxyFor(url);

	if (!proxy)
		return (url.protocol === 'https:' ? https : http).get(url, { ...options, agent: false });
	if (url.protocol !== 'https:')
		return askProxy(proxy, { ...options, path: url.href, headers: { host: url.host } });

	const socket = await tunnel(proxy, url, options);

	return https.get(url, { ...options, defaultPort: 443, createConnection: () => socket });
}

/**
 * Fetches a URL, and follows redirects. Node's own fetch does not use a proxy.
 * @param {URL} url
 * @param {AbortSignal} signal
 */
export async function get(url, signal) {
	const options = { ca: authorities(), signal };

	for (let redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
		const [reply] = /** @type {[http.IncomingMessage]} */ (await once(await startGet(url, options), 'response'));
		const status = reply.statusCode ?? 0;
		const body = await buffer(reply);

		if (status < 300 || status >= 400 || !reply.headers.location)
			return { status, body };

		const next = new URL(reply.headers.location, url);

		if (url.protocol === 'https:' && next.protocol !== 'https:')
			throw new Error('a redirect leads away from HTTPS');
		url = next;
	}
	throw new Error('there are too many redirects');
}
