"""Learning from episodes: rollouts, their returns, Sarsa(λ) and REINFORCE."""
