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
CELLS = sc.one_hot(range(len(LAKE)))  # the network's input for each state


def move(cell: int, action: int) -> tuple[int, bool, bool]:
    """Return the next cell, the reward, and whether the episode is done."""
    down, right = list(MOVES.values())[action]
    row = min(max(cell // SIDE + down, 0), SIDE - 1)
    column = min(max(cell % SIDE + right, 0), SIDE - 1)
    cell = row * SIDE + column
    return cell, LAKE[cell] == "G", LAKE[cell] != "."


net = sc.mlp([len(LAKE), 32, len(MOVES)], seed=seed)  # the Q-value of each action
target_net = net.copy()  # updated only now and then, which keeps the targets stable
trainer = sc.AdamTrainer(rate=0.003, loss="huber")

replay_buffer = np.zeros((STEPS, 5), int)
starts = [cell for cell, mark in enumerate(LAKE) if mark == "."]
cell = 0
for step in range(STEPS):
    explores = random.random() < max(0.2, 1 - 2 * step / STEPS)
    action = random.integers(len(MOVES)) if explores else net.predict(CELLS[cell]).argmax()
    next_cell, reward, done = move(cell, action)
    replay_buffer[step] = cell, action, next_cell, reward, done
    cell = random.choice(starts) if done else next_cell

    batch = replay_buffer[random.integers(step + 1, size=32)]
    cells, actions, next_cells, rewards, dones = batch.T
    next_values = target_net.predict(CELLS[next_cells]).max(axis=1)
    values = rewards + DISCOUNT * next_values * (1 - dones)
    # Only the action that was taken has a target, so the other outputs get a weight of zero.
    taken = sc.one_hot(actions, len(MOVES))
    trainer.step(net, CELLS[cells], taken * values[:, None], sample_weight=taken)
    if step % 200 == 0:
        target_net.parameters = net.parameters

cell, done, path = 0, False, []
while not done and len(path) < 20:
    action = net.predict(CELLS[cell]).argmax()
    cell, reached_goal, done = move(cell, action)
    path.append(list(MOVES)[action])
print(f"{'Reached' if reached_goal else 'Missed'} the goal in {len(path)} moves: {' '.join(path)}")
