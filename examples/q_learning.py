"""Learn to cross a frozen lake by Q-learning, with a loop of your own and a target network."""

import sys

import numpy as np

import scarecrow as sc

seed = int(sys.argv[1]) if len(sys.argv) > 1 else 0
random = np.random.default_rng(seed)

# Start at the top left. An O is a hole, and G is the goal.
LAKE = "....." + ".O.O." + "...O." + "O...." + "..O.G"
SIDE, DISCOUNT, STEPS = 5, 0.9, 20_000
MOVES = {"up": (-1, 0), "down": (1, 0), "left": (0, -1), "right": (0, 1)}
CELLS = sc.one_hot(range(len(LAKE)))  # what the network sees of each cell


def move(cell: int, action: int) -> tuple[int, bool, bool]:
    """Return the next cell, the reward, and whether the walk is over."""
    down, right = list(MOVES.values())[action]
    row = min(max(cell // SIDE + down, 0), SIDE - 1)
    column = min(max(cell % SIDE + right, 0), SIDE - 1)
    cell = row * SIDE + column
    return cell, LAKE[cell] == "G", LAKE[cell] != "."


net = sc.mlp([len(LAKE), 32, len(MOVES)], seed=seed)  # the value of each move from a cell
target_net = net.copy()  # follows with a delay, which keeps the targets steady
trainer = sc.AdamTrainer(rate=0.003, loss="huber")

memory = np.zeros((STEPS, 5), int)
starts = [cell for cell, mark in enumerate(LAKE) if mark == "."]
cell = 0
for step in range(STEPS):
    explores = random.random() < max(0.2, 1 - 2 * step / STEPS)
    action = random.integers(len(MOVES)) if explores else net.predict(CELLS[cell]).argmax()
    following, reward, over = move(cell, action)
    memory[step] = cell, action, following, reward, over
    cell = random.choice(starts) if over else following

    cells, actions, followers, rewards, ends = memory[random.integers(step + 1, size=32)].T
    future = target_net.predict(CELLS[followers]).max(axis=1)
    values = rewards + DISCOUNT * future * (1 - ends)
    # Only the move that was made has a target, so the other outputs get a weight of zero.
    made = sc.one_hot(actions, len(MOVES))
    trainer.step(net, CELLS[cells], made * values[:, None], sample_weight=made)
    if step % 200 == 0:
        target_net.parameters = net.parameters

cell, over, path = 0, False, []
while not over and len(path) < 20:
    action = net.predict(CELLS[cell]).argmax()
    cell, reached_goal, over = move(cell, action)
    path.append(list(MOVES)[action])
print(f"{'Reached' if reached_goal else 'Missed'} the goal in {len(path)} moves: {' '.join(path)}")
