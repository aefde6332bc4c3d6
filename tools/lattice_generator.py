"""Print the generating vectors of the lattice rules in covary/gaussian/lattice.py.

Each is built one component at a time (Cools, Kuo and Nuyens, 2006), chosen so that the rule's
worst-case error is close to the best possible at every size from 2^7 to 2^BITS points.
"""

import numpy as np

BITS = 20


def generator(weights):
    """A weight says how much the integrand varies along that coordinate."""
    # Odd numbers modulo 2^m are +-5^k, so trying every candidate is one circular correlation.
    powers = np.array([pow(5, k, 2**BITS) for k in range(2 ** (BITS - 2))])
    # Layer m holds the points whose denominator is exactly 2^m, up to their sign.
    points = [powers[: 2 ** max(m - 2, 0)] % 2**m / 2**m for m in range(BITS + 1)]
    layers = [2 * np.pi**2 * (x * x - x + 1 / 6) for x in points]
    products = [np.ones_like(layer) for layer in layers]
    for component, weight in enumerate(weights):
        error, regret = np.zeros(1), np.zeros(1)
        for m, (layer, product) in enumerate(zip(layers, products, strict=True)):
            overlap = np.fft.ifft(np.fft.fft(layer) * np.fft.fft(product).conj()).real
            added = ((product - 1).sum() + weight * overlap) * (2 if m > 1 else 1)
            error, regret = np.resize(error, len(layer)) + added, np.resize(regret, len(layer))
            if m >= 7 and component:
                regret = np.maximum(regret, error / error.min())
        best = int(regret.argmin())
        for layer, product in zip(layers, products, strict=True):
            product *= 1 + weight * np.roll(layer, -best)
        yield int(powers[best])


if __name__ == "__main__":
    print("smoothed", list(generator([0.3] * 6)))
    print("folded", list(generator([min(0.03, 0.5 / j) for j in range(1, 65)])))
