// Runs before the user's script, and returns what the Go side calls.
(function (print, EXACT) {
	"use strict";
	const { parse, stringify } = JSON;

	// Exact is a decimal with more digits than a number keeps.
	class Exact {
		constructor(digits) { this[EXACT] = digits; }
		toString() { return this[EXACT]; }
		valueOf() { throw new TypeError("this decimal has more digits than a number keeps: String(x) gives them"); }
	}
	Object.defineProperty(BigInt.prototype, "toJSON", { value() { return new Exact(String(this)); }, configurable: true, writable: true });

	function revive(_, value) {
		const digits = value?.[EXACT];
		if (typeof digits !== "string" || !/^-?\d[\d.eE+-]*$/.test(digits) || Object.keys(value).length > 1) return value;
		return /^-?\d+$/.test(digits) ? BigInt(digits) : new Exact(digits);
	}

	// JSON would turn each of these into null or {} without a word.
	function check(name, value) {
		const held = this[name];
		if (typeof value === "number" && !isFinite(value) || held instanceof Date && isNaN(held)) throw new TypeError(held + " is not a value that JSON has");
		if (value instanceof Map || value instanceof Set || value instanceof Promise) throw new TypeError("a Map, Set or Promise is not a value that JSON has");
		return value;
	}

	// The engine would ask for all the memory at once, and die without naming the row.
	const LONGEST = 256 << 20;
	for (const [name, size] of [["repeat", (text, n) => String(text).length * n], ["padStart", (_, n) => n], ["padEnd", (_, n) => n]]) {
		const native = String.prototype[name];
		String.prototype[name] = function (n, fill) {
			if (size(this, n) > LONGEST) throw new RangeError("the text is past the limit of 256 MiB");
			return native.call(this, n, fill);
		};
	}

	function show(value) {
		if (typeof value !== "object" || value instanceof Error || value instanceof Exact) return String(value);
		try { return stringify(value); } catch { return String(value); }
	}
	const log = (...values) => print(values.map(show).join(" "));
	globalThis.console = { log, info: log, warn: log, error: log, debug: log };
	globalThis.module = { exports: {} };

	return { parse, parseExact: text => parse(text, revive), stringify: value => stringify(value, check) };
})
