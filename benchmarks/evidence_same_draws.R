# The R half of evidence_same_draws.py. Arguments: problem, seeds, chains, draws, dimensions.
suppressMessages(library(bridgesampling))
arguments <- commandArgs(trailingOnly = TRUE)
sizes <- setNames(as.list(as.integer(arguments[-1])), c("seeds", "chains", "draws", "size"))
data <- read.csv("data.csv")
log_normal <- function(x, mean = 0, sd = 1) sum(dnorm(x, mean, sd, log = TRUE))

# Each gives the log posterior, with parameters in the PyMC model's order, and the positive ones.
problems <- list(
  schools = function(effect = data$effect, se = data$se) {
    list(positive = 2, density = function(p, ...) {
      log_normal(p[1], 0, 5) + log(2) + dcauchy(p[2], 0, 5, log = TRUE) + log_normal(p[-(1:2)]) +
        log_normal(effect, p[1] + p[2] * p[-(1:2)], se)
    })
  },
  pine = function(x = data$density - mean(data$density), y = data$strength) {
    list(positive = 1, density = function(p, ...) {
      dgamma(p[1], 3, 180000, log = TRUE) +
        log_normal(p[2:3], c(3000, 185), 1 / sqrt(c(0.06, 6) * p[1])) +
        log_normal(y, p[2] + p[3] * x, 1 / sqrt(p[1]))
    })
  },
  pima = function(x = cbind(1, scale(data[c("npreg", "glu", "bmi", "ped")])), y = data$diabetes) {
    list(density = function(p, ...) {
      logit <- x %*% p
      log_normal(p, 0, 10) + sum(y * logit - log1p(exp(logit)))
    })
  },
  hierarchical = function(y = data$y) {
    list(positive = 2, density = function(p, ...) {
      log_normal(p[1]) - 2 * log(p[2]) - 1 / p[2] + log_normal(p[-(1:2)], p[1], sqrt(p[2])) +
        log_normal(y, p[-(1:2)])
    })
  },
  spondylitis = function(y = data$responders, n = data$patients) {
    list(positive = 2, density = function(p, ...) {
      log_normal(p[1], 0, 2) + log(2) + log_normal(p[-1]) +
        sum(dbinom(y, n, plogis(p[1] + p[2] * p[-(1:2)]), log = TRUE))
    })
  },
  gaussian = function(x = as.matrix(data[-ncol(data)]), y = data[[ncol(data)]]) {
    list(density = function(p, ...) log_normal(p) + log_normal(y, x %*% p))
  }
)
problem <- problems[[arguments[1]]]()

labels <- paste0("p", seq_len(sizes$size))
upper <- setNames(rep(Inf, sizes$size), labels)
lower <- replace(-upper, problem$positive, 0)
cat("tool,value,seconds\n")
for (seed in seq_len(sizes$seeds) - 1) {
  shape <- c(sizes$size, sizes$draws, sizes$chains)
  draws <- array(readBin(paste0("draws-", seed), "double", prod(shape)), shape, list(labels))
  chains <- coda::mcmc.list(lapply(seq_len(sizes$chains), function(i) coda::mcmc(t(draws[, , i]))))
  for (method in c("normal", "warp3")) {
    set.seed(seed)
    seconds <- system.time(
      fit <- bridge_sampler(
        chains, log_posterior = problem$density, lb = lower, ub = upper, method = method, silent = TRUE
      )
    )[["elapsed"]]
    cat(sprintf("R %s,%.10f,%f\n", method, fit$logml, seconds))
  }
}
