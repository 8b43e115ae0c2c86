"""Sample a language model's next token from its k best, with a temperature and without sorting the vocabulary."""

import argparse

import numpy as np

import edgesoftmax as es


def sample(logits, k, temperature, rng):
    """For each row: the token, the best token and its probability, and the share of the whole that the k best hold."""
    probabilities, tokens = es.top_k(logits, k, beta=1 / temperature)
    for row, candidates in zip(probabilities.astype(np.float64), tokens):
        yield rng.choice(candidates, p=row / row.sum()), candidates[0], row[0], row.sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logits", nargs="?", help="a .npy file, vocabulary last (default: random logits)")
    parser.add_argument("-k", type=int, default=40)
    parser.add_argument("--temperature", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    if args.k < 1 or not args.temperature > 0:
        parser.error("-k and --temperature must be above 0; for the best token alone, pass -k 1")

    rng = np.random.default_rng(args.seed)
    logits = np.load(args.logits) if args.logits else rng.gumbel(0, 2, (4, 50257)).astype(np.float32)
    for token, best, probability, share in sample(logits.reshape(-1, logits.shape[-1]), args.k, args.temperature, rng):
        print(f"sampled {token:6}; the best is {best} at {probability:.5f}, and the top {args.k} hold {share:.5f}")


if __name__ == "__main__":
    main()
