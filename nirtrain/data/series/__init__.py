"""Tables of series: their steps in time, their past values, and the forecasts to train on."""
