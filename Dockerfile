# docker build -t seamgate .
# docker run -p 127.0.0.1:4318:4318 -v seamgate:/var/lib/seamgate \
#   -e SEAMGATE_MODE=FEEDBACK_ONLY -e SEAMGATE_UPSTREAM=https://collector.example.com \
#   -e SEAMGATE_TOKEN seamgate

FROM python:3.11-slim AS build
ENV XDG_CACHE_HOME=/opt/seamgate/cache
COPY . /usr/src/seamgate
RUN python -m venv /opt/seamgate/venv
RUN /opt/seamgate/venv/bin/pip install --no-cache-dir \
    --constraint /usr/src/seamgate/constraints.txt /usr/src/seamgate
# Compiling the rules takes seconds, so it is done here and not at each start.
RUN /opt/seamgate/venv/bin/seamgate rules > /dev/null
RUN mkdir -p -m 700 /var/lib/seamgate

FROM python:3.11-slim
COPY --from=build /opt/seamgate/venv /opt/seamgate/venv
COPY --from=build --chown=10001:10001 /opt/seamgate/cache /opt/seamgate/cache
COPY --from=build --chown=10001:10001 /var/lib/seamgate /var/lib/seamgate
COPY deploy/container.yaml /etc/seamgate/gateway.yaml
ENV PATH=/opt/seamgate/venv/bin:$PATH XDG_CACHE_HOME=/opt/seamgate/cache HOME=/var/lib/seamgate
USER 10001:10001
VOLUME /var/lib/seamgate
EXPOSE 4317 4318
HEALTHCHECK CMD ["python", "-c", "import http.client as h; c = h.HTTPConnection('127.0.0.1:13133'); c.request('GET', '/'); exit(c.getresponse().status != 200)"]
ENTRYPOINT ["seamgate"]
CMD ["run", "--config", "/etc/seamgate/gateway.yaml"]
