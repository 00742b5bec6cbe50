FROM python:3.11-slim

COPY requirements-dev.txt pyproject.toml README.md LICENSE /source/
COPY pausedesk /source/pausedesk
COPY client/pausedesk_client/_guard /source/client/pausedesk_client/_guard
COPY dashboard /source/dashboard
COPY graphs /source/graphs
COPY store /source/store
# Only these pins cover the extras. As constraints, they install none of the tools.
RUN pip install --no-cache-dir --constraint /source/requirements-dev.txt \
    '/source[postgres,signin,stripe,wechat,notify,slack,models]' \
    && rm -r /source \
    && useradd --create-home desk

# Mount the folder that has pausedesk.toml and your graphs here.
WORKDIR /home/desk
USER desk
EXPOSE 8501
ENTRYPOINT ["pausedesk"]
CMD ["serve", "--host", "0.0.0.0"]
